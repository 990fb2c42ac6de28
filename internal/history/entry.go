package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"plateau/internal/result"
	"plateau/internal/results"
)

// Entry is one point of a series.
type Entry struct {
	// ID is a hash of the point's case, date and figures.
	ID   string    `json:"id"`
	Time time.Time `json:"time"`
	// Run is the name of the run directory or file.
	Run           string `json:"run"`
	Commit        string `json:"commit,omitempty"`
	Image         string `json:"image,omitempty"`
	EngineVersion string `json:"engine_version,omitempty"`
	// Config is a hash of the settings.
	Config string `json:"config,omitempty"`
	// Seconds is what measuring it cost.
	Seconds float64 `json:"seconds,omitempty"`
	// metrics stays a JSON object until a series is asked for its values.
	metrics string
}

// Where names the run, its date and its commit.
func (e *Entry) Where() string {
	text := fmt.Sprintf("%s, %s", e.Run, e.Time.UTC().Format(time.DateOnly))
	if e.Commit != "" {
		text += fmt.Sprintf(", commit %.12s", e.Commit)
	}
	return text
}

// ID is equal for copies of one measurement, wherever they lie.
func ID(p *result.Point) string { return hash([]any{p.Key, p.Provenance.StartedAt.UTC(), p.Metrics}) }

// ConfigOf is equal for points with the same settings, and empty where none are recorded.
func ConfigOf(p *result.Point) string {
	if len(p.Provenance.Settings) == 0 {
		return ""
	}
	return hash(p.Provenance.Settings)
}

func hash(value any) string {
	sum := sha256.New()
	_ = json.NewEncoder(sum).Encode(value) // all that is hashed was read from JSON
	return hex.EncodeToString(sum.Sum(nil)[:8])
}

var incidentalMetric = regexp.MustCompile(`[^\w.-]|^(std|min|max|ci95|untrimmed|copy)_|_(lag|upload|uncertainty|queue_time)_ms$|_stderr$`)

// Keeps reports whether a history stores a metric: one with a plain name and a better direction, that is
// neither an extreme, a spread, nor about the client.
func Keeps(metric string) bool {
	return result.MetricOf(metric).Better != result.Neither && !incidentalMetric.MatchString(metric)
}

func newEntry(p *results.Point, at Place) Entry {
	kept := result.Metrics{}
	for name, value := range p.Metrics {
		if value > 0 && Keeps(name) {
			kept[name] = Significant(value)
		}
	}
	metrics, _ := json.Marshal(kept) // it was read from JSON
	run := p.Source
	if absolute, err := filepath.Abs(run); err == nil {
		run = filepath.Join(filepath.Base(filepath.Dir(absolute)), filepath.Base(absolute))
	}
	return Entry{
		ID: ID(&p.Point), Time: p.Provenance.StartedAt.UTC(), Run: run, Commit: cmp.Or(p.Labels[result.LabelCommit], at.Commit),
		Image: p.Provenance.Image, EngineVersion: p.Provenance.EngineVersion, Config: ConfigOf(&p.Point),
		Seconds: math.Ceil(p.Metrics["duration"]), metrics: string(metrics),
	}
}

// Significant keeps seven digits, which is far below any noise and halves a history's numbers.
func Significant(value float64) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'e', 6, 64), 64)
	return min(rounded, math.MaxFloat64)
}

// Differences lists the settings that differ, as "key: old -> new".
func Differences(before, after map[string]string) (lines []string) {
	both := maps.Collect(maps.All(before))
	maps.Copy(both, after)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if before[key] != after[key] {
			lines = append(lines, fmt.Sprintf("%s: %s -> %s", key, cmp.Or(before[key], "unset"), cmp.Or(after[key], "unset")))
		}
	}
	return lines
}
