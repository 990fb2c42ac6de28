package page

import (
	"errors"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"golang.org/x/sync/errgroup"

	"plateau/internal/report"
	"plateau/internal/result"
	"plateau/internal/results"
)

// blockSize points are compressed together, and the page unpacks them when one is clicked.
const blockSize = 64

// block names its points' metrics once, which makes a page a fifth smaller than compression alone does.
type block struct {
	Metrics []string `json:"metrics"`
	Points  []detail `json:"points"`
}

// detail is what a click on a point shows.
type detail struct {
	result.Point
	// Figures take the place of the point's metrics, in the order of its block's names.
	Figures  []*float64     `json:"metrics"`
	Sketch   *result.Sketch `json:"sketch,omitempty"`
	StepRows []stepRows     `json:"step_rows,omitempty"`
	// Summaries say in a line each how the point was measured.
	Summaries []string `json:"summaries,omitempty"`
	Command   string   `json:"command,omitempty"`
	// Unread is why the raw data is missing. It costs the point its curves, and the page nothing else.
	Unread string `json:"unread,omitempty"`
}

func (r *Report) details() ([]packed, error) {
	all := make([]detail, len(r.Points))
	blocks := make([]packed, (len(all)+blockSize-1)/blockSize)
	errs := make([]error, len(blocks))
	inParallel(len(all), func(i int) { all[i] = detailOf(&r.Points[i], r.commandOf(&r.Points[i]), shareOf(len(all))) })
	inParallel(len(blocks), func(b int) { blocks[b], errs[b] = pack(blockOf(all[b*blockSize : min((b+1)*blockSize, len(all))])) })
	return blocks, errors.Join(errs...)
}

func blockOf(points []detail) block {
	all := result.Metrics{}
	for i := range points {
		maps.Copy(all, points[i].Metrics)
	}
	names := slices.Sorted(maps.Keys(all))
	for i := range points {
		points[i].Figures = figuresOf(points[i].Metrics, names, metricDigits)
	}
	return block{names, points}
}

func inParallel(n int, each func(i int)) {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		group.Go(func() error { each(i); return nil })
	}
	_ = group.Wait() // none fails
}

func detailOf(p *results.Point, command []string, share int) detail {
	d := detail{Point: p.Point, Command: repeating(command, p.Job), Summaries: report.Summaries(&p.Point)}
	if p.Stability != nil {
		d.Summaries = append(d.Summaries, p.Stability.Summary)
	}
	if p.Stored == nil {
		return d
	}
	var err error
	if p.Kind == result.KindGenOnly {
		d.StepRows, err = stepRowsOf(p.Stored, share)
	} else if d.Sketch, err = p.Stored.Sketch(); err == nil && d.Sketch != nil {
		d.Sketch.Coarsen(share)
	}
	if err != nil {
		d.Sketch, d.Unread = nil, strings.ReplaceAll(err.Error(), p.Stored.Dir+string(filepath.Separator), "")
	}
	return d
}

func (r *Report) commandOf(p *results.Point) []string {
	for _, run := range r.Runs {
		if p.Stored != nil && strings.HasPrefix(p.Stored.Dir, run.Dir+string(filepath.Separator)) {
			return run.Command
		}
	}
	return nil
}

// repeating is a run's command, narrowed to one job and without the folders that it has already filled.
func repeating(command []string, job string) string {
	narrows := len(command) > 1 && command[1] == "run"
	var kept []string
	for i := 0; i < len(command); i++ {
		flag, _, hasValue := strings.Cut(command[i], "=")
		if !slices.Contains([]string{"--out", "--emit"}, flag) && (flag != "--job" || !narrows) {
			kept = append(kept, command[i])
		} else if !hasValue {
			i++
		}
	}
	if narrows {
		kept = append(kept, "--job", job)
	}
	return shellquote.Join(kept...)
}
