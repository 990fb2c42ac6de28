package history

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"plateau/internal/result"
	"plateau/internal/results"
)

// Added says what became of some points.
type Added struct {
	Added int `json:"added"`
	// Known were in the history already.
	Known int `json:"known"`
	// Invalid and Unmerged name the points that were left out.
	Invalid  []string `json:"invalid"`
	Unmerged []string `json:"unmerged"`
	// Notes name the settings that changed behind a case's name.
	Notes []string `json:"notes"`
}

// Add stores the valid points of merged code that are not there yet, as one file: all or none.
// seconds, if it is not zero, is what measuring them all cost.
func (h *History) Add(points []results.Point, at Place, seconds float64) (Added, error) {
	added := Added{Invalid: []string{}, Unmerged: []string{}, Notes: []string{}}
	var wanted []results.Point
	for _, p := range points {
		switch {
		case !p.Verdict.Valid:
			added.Invalid = append(added.Invalid, fmt.Sprintf("%s: %s is invalid: %s", p.Source, p.Key, WhyInvalid(&p.Point)))
		case p.Labels[result.LabelStage] == result.PreMerge && at.Branch == "":
			added.Unmerged = append(added.Unmerged, fmt.Sprintf("%s: %s", p.Source, p.Key))
		default:
			wanted = append(wanted, p)
		}
	}
	c := h.newContent(wanted, at)
	for i := range c.points {
		c.points[i].Seconds = cmp.Or(math.Ceil(seconds/float64(len(wanted))), c.points[i].Seconds)
	}
	added.Added, added.Known = len(c.points), len(wanted)-len(c.points)
	if len(c.points) == 0 {
		return added, nil
	}
	if err := h.store(c, c.points[0].Time); err != nil {
		return added, err
	}
	added.Notes = append(added.Notes, h.configChanges(c)...)
	return added, nil
}

// WhyInvalid is the first reason that a point is invalid.
func WhyInvalid(p *result.Point) string {
	if len(p.Verdict.Reasons) == 0 {
		return "it is not marked valid"
	}
	return cmp.Or(p.Verdict.Reasons[0].Message, p.Verdict.Reasons[0].Code)
}

// newContent makes lines of the points and settings that the history lacks.
func (h *History) newContent(points []results.Point, at Place) (c content) {
	// An id covers the name that its point came with, whichever series it then joined.
	known, configs := map[Key]bool{}, map[string]bool{"": true}
	for key, s := range h.series {
		for i := range s.Entries {
			known[Key{s.Entries[i].ID, key.Hardware, key.Branch}] = true
		}
	}
	keyOf, now := h.Keyer(at), time.Now().UTC()
	for i := range points {
		p := &points[i]
		key, entry := keyOf(&p.Point), newEntry(p, at)
		id := Key{entry.ID, key.Hardware, key.Branch}
		if known[id] {
			continue
		}
		if known[id] = true; entry.Time.IsZero() {
			entry.Time = now
		}
		c.points = append(c.points, pointLine{typePoint, key, p.Kind, entry, json.RawMessage(entry.metrics)})
		if !configs[entry.Config] && h.configs[entry.Config] == nil {
			settings, _ := json.Marshal(p.Provenance.Settings) // strings always encode
			configs[entry.Config], c.configs = true, append(c.configs, configLine{typeConfig, entry.Config, settings})
		}
	}
	slices.SortStableFunc(c.points, func(a, b pointLine) int { return a.Time.Compare(b.Time) })
	return c
}

func (h *History) store(c content, date time.Time) error {
	err := c.write(h.Dir, date)
	if err == nil {
		h.take(c)
	}
	return err
}

// configChanges names, once for each series, the newest change of settings that a new line brought.
func (h *History) configChanges(c content) (notes []string) {
	fresh := map[Key]map[string]bool{}
	for _, line := range c.points {
		if fresh[line.Key] == nil {
			fresh[line.Key] = map[string]bool{}
		}
		fresh[line.Key][line.ID] = true
	}
	for key, ids := range fresh {
		entries := h.Find(key).Entries
		for i := len(entries) - 1; i > 0; i-- {
			if ids[entries[i].ID] {
				if change := h.ConfigChange(entries[i-1].Config, h.Settings(entries[i].Config)); change != "" {
					notes = append(notes, fmt.Sprintf("%s: settings changed with %s: %s", key, entries[i].Where(), change))
					break
				}
			}
		}
	}
	slices.Sort(notes)
	return notes
}

// ConfigChange says how settings differ from a stored config. It is empty where either is not known.
func (h *History) ConfigChange(config string, settings map[string]string) string {
	if before := h.Settings(config); len(before) > 0 && len(settings) > 0 {
		return strings.Join(Differences(before, settings), "; ")
	}
	return ""
}

// Level is the runs that show a series' new level.
type Level struct {
	Key
	// Runs are ids. Points has those of them that the history may lack.
	Runs   []string        `json:"runs"`
	Points []results.Point `json:"-"`
}

// Accept makes levels the baselines of their series. Their points enter the history in the same file.
func (h *History) Accept(levels []Level, at Place, reason string) error {
	var points []results.Point
	for _, l := range levels {
		points = append(points, l.Points...)
	}
	c, now := h.newContent(points, at), time.Now().UTC()
	for _, l := range levels {
		acceptance := Acceptance{Time: now, Reason: reason, Runs: l.Runs}
		if s := h.Find(l.Key); s != nil {
			acceptance.After = s.Entries[len(s.Entries)-1].Time
			if n := len(s.Acceptances); n > 0 && s.Acceptances[n-1].Reason == reason && slices.Equal(s.Acceptances[n-1].Runs, l.Runs) {
				continue
			}
		}
		c.accepts = append(c.accepts, acceptLine{typeAccept, l.Key, acceptance})
	}
	if len(c.points)+len(c.accepts) == 0 {
		return nil
	}
	return h.store(c, now)
}
