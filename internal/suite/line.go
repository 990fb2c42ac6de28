// Package suite reads TensorRT-LLM's test lists and waives, divides their tests among CI jobs, and runs
// them with repeats.
package suite

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"plateau/internal/dialect/trtconfig"
	"plateau/internal/suggest"
)

// Markers that waive a test.
const (
	ExpectFailure = "XFAIL"
	Skip          = "SKIP"
	Unstable      = "UNSTABLE"
)

const timeoutMarker, function = "TIMEOUT", "perf/test_perf_sanity.py::test_e2e"

// markers has the waives in upstream's order of precedence. Every test is isolated here.
var markers = []string{ExpectFailure, Skip, Unstable, timeoutMarker, "ISOLATION"}

// Line is a line of a list or of the waives.
type Line struct {
	// Name is the full pytest name, or a spec's path as it was typed.
	Name string `json:"name"`
	// ID is empty for a test of another kind than perf-sanity's or a spec.
	ID string `json:"id"`
	// Spec is the file of a test that is one of our own specs.
	Spec string `json:"spec,omitempty"`
	// Scope limits the line to one kind of GPU.
	Scope   string  `json:"scope,omitempty"`
	Marker  string  `json:"marker,omitempty"`
	Reason  string  `json:"reason,omitempty"`
	Minutes float64 `json:"timeout_minutes,omitempty"`
	// Where is its file and line.
	Where string `json:"where"`
}

// Timeout is zero where the line has none.
func (l *Line) Timeout() time.Duration { return time.Duration(l.Minutes * float64(time.Minute)) }

var (
	scoped   = regexp.MustCompile(`(?i)^full: ?([^/ ]+)/`)
	pytest   = regexp.MustCompile(`^(\S+::[^\s\[]+) ?\[ ?([^\s\]]+) ?\]`)
	idPrefix = regexp.MustCompile(`(?i)^(aggr|disagg)(_upload)?-`)
	// A reason may hold a pair of parentheses, and a # as in a link.
	marker = regexp.MustCompile(`^([A-Za-z]+) ?(?:\(((?:[^()]|\([^()]*\))*)\)|(\d[\d.]*)\b)?`)
)

// parseLine returns nil for a blank line or a comment. A spec's path is relative to a folder.
func parseLine(text, folder string) (*Line, error) {
	text = strings.Join(strings.Fields(text), " ")
	if text == "" || text[0] == '#' {
		return nil, nil
	}
	if code, _, _ := strings.Cut(text, "#"); text[0] == '%' || strings.Contains(code, "${") {
		return nil, errors.New("this is Mako, which plateau does not run: write the line out, or render the file first")
	}
	l, text := &Line{}, strings.TrimPrefix(text, "- ")
	if found := scoped.FindStringSubmatch(text); found != nil {
		l.Scope, text = found[1], text[len(found[0]):]
	}
	rest, err := l.parseName(text, folder)
	if err != nil || l.ID == "" {
		return l, err
	}
	return l, l.parseMarkers(strings.TrimSpace(rest))
}

func (l *Line) parseName(text, folder string) (rest string, err error) {
	word := text[:strings.IndexAny(text+" ", " #")]
	switch found := pytest.FindStringSubmatch(text); {
	case found != nil && strings.HasSuffix(found[1], filepath.Base(function)):
		l.ID, rest = found[2], text[len(found[0]):]
	case strings.Contains(word, "::") || strings.HasPrefix(word, "unittest/") || strings.HasSuffix(word, ".py"):
		l.Name = word
		if head, _, _ := strings.Cut(word, "["); suggest.Slip(head, []string{function}) != "" {
			return "", fmt.Errorf("want %s[ID], not %q", function, word)
		}
		return "", nil
	case !idPrefix.MatchString(word) && slices.Contains([]string{".yaml", ".yml"}, strings.ToLower(filepath.Ext(word))):
		if l.Name, l.ID, l.Spec = word, trtconfig.Stem(word), word; !filepath.IsAbs(word) {
			l.Spec = filepath.Join(folder, word)
		}
		return text[len(word):], nil
	default:
		l.ID, rest = word, text[len(word):]
	}
	l.Name = function + "[" + l.ID + "]"
	if _, err = trtconfig.ParseCase(l.ID); err != nil {
		return "", Unflagged(err)
	}
	if !idPrefix.MatchString(l.ID) {
		prefix, _, _ := strings.Cut(l.ID, "-")
		return "", fmt.Errorf("%q begins no test id; %s", prefix, suggest.Hint(prefix, []string{"aggr", "aggr_upload", "disagg", "disagg_upload"}))
	}
	return rest, nil
}

// Unflagged takes from an error about an id the name of the flag that otherwise gives one.
func Unflagged(err error) error { return errors.New(strings.TrimPrefix(err.Error(), "--case: ")) }

func (l *Line) parseMarkers(text string) error {
	for text != "" && text[0] != '#' {
		found := marker.FindStringSubmatch(text)
		if found == nil {
			return fmt.Errorf("want a marker, as in SKIP (reason) or TIMEOUT (90), not %.60q", text)
		}
		switch name, value := strings.ToUpper(found[1]), strings.TrimSpace(found[2]+found[3]); {
		case !slices.Contains(markers, name) && l.Marker != "":
			return fmt.Errorf("a reason goes in parentheses: %s (%.60s)", l.Marker, text)
		case !slices.Contains(markers, name):
			return fmt.Errorf("%.40q is no marker; %s", found[1], suggest.Hint(name, markers))
		case name == timeoutMarker:
			const year = 365 * 24 * 60
			if l.Minutes, _ = strconv.ParseFloat(value, 64); l.Minutes <= 0 || l.Minutes > year || math.IsNaN(l.Minutes) {
				return fmt.Errorf("want a number of minutes, as in TIMEOUT (90), not %.40q", value)
			}
		case slices.Index(markers, name) < slices.Index(markers, timeoutMarker):
			if l.Marker == "" || slices.Index(markers, name) < slices.Index(markers, l.Marker) {
				l.Marker, l.Reason = name, value
			}
		}
		text = strings.TrimSpace(text[len(found[0]):])
	}
	return nil
}

// Waive is the marker with its reason, or empty.
func (l *Line) Waive() string {
	if l.Reason == "" {
		return l.Marker
	}
	return l.Marker + " (" + l.Reason + ")"
}
