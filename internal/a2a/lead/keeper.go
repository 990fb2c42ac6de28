package lead

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"

	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/store"
)

// Keeper saves a benchmark's results after each size. It makes nothing until there is one.
type Keeper struct {
	*Benchmark
	// CreateRun is nil if no run directory is wanted.
	CreateRun func() (*store.Run, error)
	Run       *store.Run

	attempts map[string]*store.Attempt
	saved    map[string]int
	pace     store.Pace
}

// Save suits Benchmark.Save.
func (k *Keeper) Save(points []result.Point, rounds []Rounds) (err error) {
	for i := range points {
		k.Display.Say("%s", progressLine(&points[i]))
		if k.CreateRun != nil {
			err = errors.Join(err, k.store(&points[i], rounds[i]))
		}
	}
	// A pipe or a terminal cannot take a report back, so it gets only the last.
	info, absent := os.Stat(k.Flags.OutputFile)
	return errors.Join(err, k.pace.Rewrite(func() error { return k.writeAll(absent != nil || info.Mode().IsRegular()) }))
}

// Finish saves what has come since the last point.
func (k *Keeper) Finish() (err error) {
	if k.Run != nil && len(k.Skipped) > 0 {
		err = store.WriteJSON(filepath.Join(k.Run.Dir, "skipped.json"), k.Skipped)
	}
	return errors.Join(err, k.writeAll(true))
}

func (k *Keeper) writeAll(reportToo bool) (err error) {
	if k.Run != nil {
		err = k.Run.WriteResults(k.Points)
	}
	if k.Flags.OutputFile == "" || !reportToo {
		return err
	}
	return errors.Join(err, store.Deliver(k.Flags.OutputFile, false, func(w io.Writer) error { return store.EncodeJSON(w, k.Report()) }))
}

func (k *Keeper) store(p *result.Point, rounds Rounds) (err error) {
	if k.Run == nil {
		if k.Run, err = k.CreateRun(); err != nil {
			return err
		}
		k.attempts, k.saved = map[string]*store.Attempt{}, map[string]int{}
	}
	if k.attempts[p.Job] == nil {
		if k.attempts[p.Job], err = k.Run.NewAttempt(p.Job); err != nil {
			return err
		}
	}
	files := map[string]func(io.Writer) error{}
	if rounds != nil {
		files["rounds.json"] = func(w io.Writer) error { return json.NewEncoder(w).Encode(rounds) }
	}
	k.saved[p.Job]++
	return k.attempts[p.Job].SavePoint(k.saved[p.Job]-1, p, nil, files)
}

func progressLine(p *result.Point) string { return p.Exchange.Backend + " " + report.Summary(p) }
