package steps

import (
	"io"
	"path/filepath"

	"plateau/internal/iterlog"
	"plateau/internal/result"
)

// Series lists each worker's rows that have a time, kept or not.
func (s *Scored) Series() (all []result.StepSeries) {
	for _, worker := range s.samples {
		series := result.StepSeries{File: filepath.Base(worker.file), Steps: make([]result.Step, 0, worker.rows.size)}
		for i := range worker.rows.size {
			if r := worker.rows.at(i); r.dropped != noTime {
				series.Steps = append(series.Steps, result.Step{Iter: int(r.iter), Rank: int(r.rank), Ms: worker.milliseconds(r.time), Dropped: reasonNames[r.dropped]})
			}
		}
		all = append(all, series)
	}
	return all
}

// Files names the log of each worker that was read.
func (s *Scored) Files() (names []string) {
	for _, worker := range s.samples {
		names = append(names, worker.file)
	}
	return names
}

// EachKept reads a worker's log again, for the fields that scoring does not hold, and yields the kept rows.
func (s *Scored) EachKept(worker int, each func(*iterlog.Row)) error {
	first := s.samples[worker]
	return s.reading(first.file, func(log io.Reader) error {
		again := newSample(first.file, s.terms)
		_, err := iterlog.Read(log, func(line *iterlog.Row) bool {
			i := again.rows.size
			if again.add(line) && i < first.rows.size && first.rows.at(i).dropped == kept {
				each(line)
			}
			return true
		})
		return err
	})
}

func (s *Scored) reading(name string, read func(io.Reader) error) error {
	log, err := s.open(name)
	if err != nil {
		return err
	}
	defer log.Close()
	return read(log)
}
