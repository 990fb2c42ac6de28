package store

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"plateau/internal/result"
)

// Stored is a point on disk.
type Stored struct {
	result.Point
	// Dir is its folder, two below its attempt's.
	Dir string
}

// Points reads the run's points, job by job in the order of the plan.
func (r *Run) Points() ([]Stored, error) {
	order, err := r.Order()
	if err != nil {
		return nil, err
	}
	if order.Jobs == nil {
		jobs, err := list(filepath.Join(r.Dir, "jobs"))
		if err != nil {
			return nil, err
		}
		for _, id := range jobs {
			order.Jobs = append(order.Jobs, OrderedJob{ID: id})
		}
	}
	each := make([][]Stored, len(order.Jobs))
	var readers errgroup.Group
	readers.SetLimit(4 * runtime.GOMAXPROCS(0)) // a shared file system makes each wait
	for i, job := range order.Jobs {
		readers.Go(func() (err error) {
			each[i], err = r.PointsOf(job)
			return err
		})
	}
	err = readers.Wait()
	return slices.Concat(each...), err
}

// PointsOf reads a job's points. All those of one planned load come from the last attempt that has
// any, so that trying again neither doubles nor mixes them.
func (r *Run) PointsOf(job OrderedJob) (points []Stored, err error) {
	attempts, err := r.Attempts(job.ID)
	if err != nil {
		return nil, err
	}
	for _, attempt := range attempts {
		newer, err := attempt.Points()
		if err != nil {
			return nil, err
		}
		repeated := map[string]bool{}
		for i := range newer {
			repeated[plannedLoad(&newer[i])] = true
		}
		points = append(slices.DeleteFunc(points, func(s Stored) bool { return repeated[plannedLoad(&s)] }), newer...)
	}
	place := map[string]int{}
	for i, load := range job.Loads {
		place[load] = i
	}
	slices.SortStableFunc(points, func(a, b Stored) int { return place[plannedLoad(&a)] - place[plannedLoad(&b)] })
	return points, nil
}

func plannedLoad(s *Stored) string {
	load, _ := s.Planned()
	return load
}

// Points reads those of one attempt, in the order in which they were measured.
func (a *Attempt) Points() (points []Stored, err error) {
	folders, err := list(filepath.Join(a.Dir, loadsFolder))
	for _, folder := range folders {
		dir := filepath.Join(a.Dir, loadsFolder, folder)
		point, known := a.run.points.Load(dir) // a point never changes
		if !known {
			read := &Stored{Dir: dir}
			if err := readJSON(filepath.Join(dir, pointFile), &read.Point); errors.Is(err, fs.ErrNotExist) {
				continue // it is being written, or never was
			} else if err != nil {
				return nil, err
			}
			point, _ = a.run.points.LoadOrStore(dir, read)
		}
		points = append(points, *point.(*Stored))
	}
	slices.SortFunc(points, func(a, b Stored) int {
		return cmp.Or(cmp.Compare(number(filepath.Base(a.Dir)), number(filepath.Base(b.Dir))), cmp.Compare(a.Dir, b.Dir))
	})
	return points, err
}

// Missing names, as JOB/LOAD, the planned loads that no point finishes.
func (r *Run) Missing() (missing []string, err error) {
	order, err := r.Order()
	if err != nil {
		return nil, err
	}
	for _, job := range order.Jobs {
		points, err := r.PointsOf(job)
		if err != nil {
			return nil, err
		}
		for _, load := range job.without(points, func(*Stored) bool { return true }) {
			missing = append(missing, job.ID+"/"+load)
		}
	}
	return missing, nil
}

// Owed names the job's loads that no valid point finishes.
func (job OrderedJob) Owed(points []Stored) []string {
	return job.without(points, func(s *Stored) bool { return s.Verdict.Valid })
}

func (job OrderedJob) without(points []Stored, good func(*Stored) bool) []string {
	finished, spoilt := map[string]bool{}, map[string]bool{}
	for i := range points {
		load, finishes := points[i].Planned()
		finished[load], spoilt[load] = finished[load] || finishes, spoilt[load] || !good(&points[i])
	}
	return slices.DeleteFunc(slices.Clone(job.Loads), func(load string) bool { return finished[load] && !spoilt[load] })
}

// Collect brings results.json up to date. Jobs on many nodes do so at once, with no lock: each looks
// again after it has written, so the last to write has seen everything.
func (r *Run) Collect() (points []result.Point, err error) {
	var written []Stored
	for {
		stored, err := r.Points()
		if err != nil || points != nil && slices.EqualFunc(stored, written, func(a, b Stored) bool { return a.Dir == b.Dir }) {
			return points, err
		}
		points, written = make([]result.Point, len(stored)), stored
		for i := range stored {
			points[i] = stored[i].Point
		}
		if err := r.WriteResults(points); err != nil {
			return points, err
		}
	}
}

// list names what a folder holds. One that does not exist holds nothing.
func list(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
