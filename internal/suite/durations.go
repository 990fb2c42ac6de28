package suite

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"plateau/internal/history"
	"plateau/internal/plan"
	"plateau/internal/result"
	"plateau/internal/textfile"
)

const mostDurationBytes = 64 << 20

// Durations maps a test's name to seconds, as pytest-split's file does.
type Durations map[string]float64

// ReadDurations reads such a file.
func ReadDurations(path string) (Durations, error) {
	data, err := textfile.Read(path, mostDurationBytes)
	if err != nil {
		return nil, err
	}
	var saved map[string]*float64
	if err := json.Unmarshal(data, &saved); err != nil {
		var offset int64
		if syntax, is := errors.AsType[*json.SyntaxError](err); is {
			offset = syntax.Offset
		} else if mistyped, is := errors.AsType[*json.UnmarshalTypeError](err); is {
			offset, err = mistyped.Offset, fmt.Errorf("it has %s there", mistyped.Value)
		}
		return nil, fmt.Errorf("%s:%d: want a JSON object of test names and seconds: %w", path, lineAt(data, int(offset)), err)
	}
	d := Durations{}
	for name, seconds := range saved {
		if seconds == nil || *seconds < 0 {
			return nil, fmt.Errorf("%s:%d: %s needs a number of seconds, of zero or more", path, lineAt(data, bytes.Index(data, []byte(name))), name)
		}
		d[name] = *seconds
	}
	return d, nil
}

func lineAt(data []byte, offset int) int { return 1 + bytes.Count(data[:max(offset, 0)], []byte("\n")) }

// Apply gives tests their durations, by name or else by id.
func (d Durations) Apply(tests []Test) {
	for i := range tests {
		for _, name := range []string{tests[i].ID, tests[i].Name} {
			if seconds, known := d[name]; known {
				tests[i].Seconds = &seconds
			}
		}
	}
}

// DurationsIn adds up what the loads of planned tests have lately taken.
func DurationsIn(h *history.History, at history.Place, tests []Test) Durations {
	keys, _ := h.Select(nil, at) // only a pattern can fail
	byLoad := map[string][]*history.Series{}
	for _, key := range keys {
		if parts := strings.SplitN(key.Case, "/", 3); len(parts) > 1 {
			byLoad[parts[0]+"/"+parts[1]] = append(byLoad[parts[0]+"/"+parts[1]], h.Find(key))
		}
	}
	d := Durations{}
	for i := range tests {
		for j := range tests[i].jobs {
			job := &tests[i].jobs[j]
			for _, load := range job.Planned() {
				if seconds := usualSeconds(job, byLoad[job.ID+"/"+load]); seconds > 0 {
					d[tests[i].Name] += seconds
				}
			}
		}
	}
	return d
}

// usualSeconds is the median of the last five runs. A rehearsal says nothing of a real run.
func usualSeconds(job *plan.Job, candidates []*history.Series) float64 {
	var entries []history.Entry
	for _, s := range candidates {
		if slices.Contains(strings.Split(s.Case, "/"), result.BasisSimulated) == job.Simulated() {
			entries = append(entries, s.Entries[max(len(s.Entries)-5, 0):]...)
		}
	}
	if len(entries) == 0 {
		return 0
	}
	slices.SortStableFunc(entries, func(a, b history.Entry) int { return b.Time.Compare(a.Time) })
	var seconds []float64
	for _, e := range entries[:min(5, len(entries))] {
		seconds = append(seconds, e.Seconds)
	}
	slices.Sort(seconds)
	return seconds[len(seconds)/2]
}

// DurationsOf has those that tests have been given.
func DurationsOf(tests []Test) Durations {
	d := Durations{}
	for i := range tests {
		if tests[i].Seconds != nil {
			d[tests[i].Name] = *tests[i].Seconds
		}
	}
	return d
}
