package measure

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"plateau/internal/engine/catalog"
	"plateau/internal/iterlog"
	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steps"
)

const (
	// Lines that come through srun lag behind the replies. A log counts as whole once it has been quiet this long.
	quietLog, quietSimulatedLog = 2 * time.Second, 400 * time.Millisecond
	// mostQuiets bounds the wait for a worker that logs even when it is idle.
	mostQuiets = 10
)

// workerLogs follows the logs of a gated job's workers.
type workerLogs struct {
	all   []watchedLog
	quiet time.Duration
}

type watchedLog struct {
	WorkerLog
	size int64
	// The timed cohort's lines come after this many bytes and lines.
	boundary      int64
	boundaryLines int
}

func (m *Meter) watchLogs() *workerLogs {
	logs := &workerLogs{quiet: quietLog}
	if m.Engine == catalog.Simulator {
		logs.quiet = quietSimulatedLog
	}
	for _, log := range m.Logs {
		logs.all = append(logs.all, watchedLog{WorkerLog: log})
	}
	return logs
}

// look notes the logs' sizes, and reports whether a decode worker's has grown.
func (w *workerLogs) look() (grew bool) {
	for i := range w.all {
		log := &w.all[i]
		if info, err := os.Stat(log.Path); err == nil && info.Size() != log.size { // scoring reports a log that is gone
			log.size, grew = info.Size(), grew || log.Role == spec.Decode
		}
	}
	return grew
}

// settle waits until no decode worker's log has grown for a while, and reports whether any grew.
func (w *workerLogs) settle(ctx context.Context, quiet time.Duration) (grew bool) {
	began := time.Now()
	for changed := began; ; time.Sleep(w.quiet / 20) {
		if w.look() {
			changed, grew = time.Now(), true
		}
		if ctx.Err() != nil || time.Since(changed) >= quiet || time.Since(began) >= mostQuiets*w.quiet {
			return grew
		}
	}
}

// markBoundary begins the timed cohort where the logs end now. That leaves out start-up too, in which a
// worker runs trial steps to size its cache.
func (w *workerLogs) markBoundary() {
	w.look()
	for i := range w.all {
		w.all[i].boundary = w.all[i].size
	}
}

// placeBoundary counts the lines before the boundary. It first moves it past any of a warm-up's rows that
// came later still, which are those at which the worker had fetched just that cohort.
func (log *watchedLog) placeBoundary(terms *result.StepTerms) (err error) {
	late := 0
	if terms.Protocol == result.TwoCohorts {
		err = logCut{path: log.Path, from: log.boundary, to: log.size}.rows(func(row *iterlog.Row) {
			if row.Fetched == terms.Requests {
				late = row.Line
			}
		})
	}
	text, openErr := logCut{path: log.Path, to: log.size}.open()
	if openErr != nil {
		return openErr
	}
	defer text.Close()
	lines, at := bufio.NewReader(text), int64(0)
	for log.boundaryLines = 0; err == nil && (at < log.boundary || late > 0); log.boundaryLines++ {
		if at >= log.boundary {
			late--
		}
		var line []byte
		line, err = lines.ReadBytes('\n')
		at += int64(len(line))
	}
	log.boundary = at
	return err
}

// cut names the parts of the logs as upstream's harness does, and adds them to the terms.
func (w *workerLogs) cut(terms *result.StepTerms) logCuts {
	cuts := logCuts{}
	for _, log := range w.all {
		if log.Role != spec.Decode {
			name := fmt.Sprintf("ctx_only_%d.txt", len(terms.Context))
			cuts[name], terms.Context = logCut{path: log.Path, from: log.boundary, to: log.size, contextOnly: true}, append(terms.Context, name)
			continue
		}
		_ = log.placeBoundary(terms) // scoring meets the same error, and reports it
		names := result.WorkerLogs{Timed: fmt.Sprintf("gen_only_%d.txt", len(terms.Workers)), Boundary: log.boundaryLines}
		if terms.Protocol == result.TwoCohorts {
			names.Whole = fmt.Sprintf("gen_warmup_%d.txt", len(terms.Workers))
			cuts[names.Whole] = logCut{path: log.Path, to: log.boundary}
		}
		cuts[names.Timed], terms.Workers = logCut{path: log.Path, from: log.boundary, to: log.size}, append(terms.Workers, names)
	}
	return cuts
}

// logCut is a range of a log's bytes.
type logCut struct {
	path     string
	from, to int64
	// contextOnly stores only the rows of steps that decoded nothing.
	contextOnly bool
}

type logCuts map[string]logCut

func (c logCut) open() (io.ReadCloser, error) {
	file, err := os.Open(c.path)
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, c.from, c.to-c.from), file}, err
}

func (c logCut) rows(each func(*iterlog.Row)) error {
	text, err := c.open()
	if err != nil {
		return err
	}
	defer text.Close()
	_, err = iterlog.Read(text, func(row *iterlog.Row) bool {
		each(row)
		return true
	})
	return err
}

func (c logCut) write(w io.Writer) (err error) {
	if c.contextOnly {
		readErr := c.rows(func(row *iterlog.Row) {
			if steps.IsContextOnly(row) && err == nil {
				_, err = fmt.Fprintf(w, "%s\n", bytes.TrimSpace(row.Text))
			}
		})
		return cmp.Or(readErr, err)
	}
	text, err := c.open()
	if err != nil {
		return err
	}
	defer text.Close()
	_, err = io.Copy(w, text)
	return err
}

func (cuts logCuts) files() map[string]func(io.Writer) error {
	files := map[string]func(io.Writer) error{}
	for name, cut := range cuts {
		files[name] = cut.write
	}
	return files
}
