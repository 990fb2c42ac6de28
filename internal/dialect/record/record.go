// Package record has what the readers of other tools' flat result records share.
package record

import (
	"fmt"
	"math"
	"path"
	"regexp"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"plateau/internal/result"
	"plateau/internal/secret"
)

// NewPoint starts a valid serving point.
func NewPoint() result.Point {
	return result.Point{
		Kind: result.KindServing, Metrics: result.Metrics{}, Labels: map[string]string{},
		Provenance: result.Provenance{Origin: result.Origin{Settings: map[string]string{}}},
		Verdict:    result.Verdict{Valid: true, Reasons: []result.Finding{}, Warnings: []result.Finding{}},
	}
}

// Invalidate gives a point a reason not to be relied on.
func Invalidate(p *result.Point, code, format string, args ...any) {
	p.Verdict.Valid = false
	p.Verdict.Reasons = append(p.Verdict.Reasons, result.Finding{Code: code, Message: fmt.Sprintf(format, args...)})
}

// SetMetric keeps a figure, unless it is the null, zero or less that tools write for one that they did not measure.
func SetMetric(p *result.Point, name string, value gjson.Result) error {
	if value.Type == gjson.Null {
		return nil
	}
	if value.Type != gjson.Number || math.IsInf(value.Num, 0) {
		return fmt.Errorf("want a number, not %.40s", value.Raw)
	}
	if value.Num > 0 {
		p.Metrics[name] = value.Num
	}
	return nil
}

var incidental = regexp.MustCompile(`(?i)(^|[_.-])(path|dir|file|host|hostname|node|url|link|port|image|version|sha|date|time|timestamp|id|run|job|build|pipeline|seed|attempt)([_.-]|$)`)

// SetSetting keeps a value of the config, but nothing secret and nothing that differs from one run or machine to the next.
func SetSetting(p *result.Point, name string, value gjson.Result) {
	if text := value.String(); text != "" && !incidental.MatchString(name) && !secret.Named(name) && !path.IsAbs(text) {
		var secrets secret.Set
		secrets.AddWords(strings.Fields(text))
		p.Provenance.Settings[name] = secrets.Hide(text)
	}
}

var cachedModel = regexp.MustCompile(`models--[^/]*--([^/]+)/snapshots/`)

// ModelName is the same for a model's name on the Hub, its place in the Hub's cache and any other folder of that name.
func ModelName(model string) string {
	if found := cachedModel.FindStringSubmatch(model); found != nil {
		return found[1]
	}
	return path.Base(model)
}

// ParseTime reads a date, or seconds or milliseconds since 1970. A date with no zone counts as UTC,
// so that a file means the same on every machine.
func ParseTime(value gjson.Result, layouts ...string) (time.Time, error) {
	if value.Type == gjson.Number && value.Num > 1e8 && value.Num < 1e14 {
		if value.Num < 1e11 {
			value.Num *= 1000
		}
		return time.UnixMilli(int64(value.Num)).UTC(), nil
	}
	layouts = append(layouts, time.RFC3339, "2006-01-02T15:04:05", time.DateTime, time.DateOnly)
	for _, layout := range layouts {
		if t, err := time.Parse(layout, value.String()); err == nil {
			return t, nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40s is no date like %s", value.Raw, layouts[0])
}
