package lead

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	osexec "os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"plateau/internal/dialect/moecomm"
	"plateau/internal/launch/exec"
	"plateau/internal/result"
)

// ScriptVariable gives the default of --script.
const ScriptVariable = "PLATEAU_A2A_SCRIPT"

func (b *Benchmark) checkScript() (err error) {
	if len(b.scripted) == 0 {
		return nil
	}
	if b.Script == "" {
		return fmt.Errorf("%s exists only inside TensorRT-LLM: name its tests/microbenchmarks/bench_moe_comm.py with --script or $%s", b.scripted[0], ScriptVariable)
	}
	if b.Script, err = filepath.Abs(b.Script); err == nil {
		b.source, err = os.ReadFile(b.Script)
	}
	if err != nil {
		return fmt.Errorf("--script: %w", err)
	}
	if _, err := osexec.LookPath(b.Python); err != nil && b.Srun == nil {
		return fmt.Errorf("--python: %w", err)
	}
	return nil
}

// runScript has the user's copy of bench_moe_comm.py measure a backend.
func (b *Benchmark) runScript(ctx context.Context, backend string) (err error) {
	var dir string
	if b.Srun != nil {
		dir, err = b.sharedScratch()
	} else {
		dir, err = os.MkdirTemp("", "plateau-a2a-")
	}
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	report := filepath.Join(dir, "report.json")
	argv := append([]string{b.Python, b.Script}, b.Flags.ScriptArgs(b.Settings, b.source, backend, report)...)
	if b.Srun != nil {
		argv = b.srun([]string{backend}, argv)
	}
	if err := b.followScript(ctx, backend, argv); err != nil || b.Task.Index > 0 {
		return err
	}
	data, err := os.ReadFile(report)
	if errors.Is(err, fs.ErrNotExist) { // it writes none without a result
		if !slices.ContainsFunc(b.Skipped, func(s result.Skip) bool { return s.Backend == backend }) {
			b.Skipped = append(b.Skipped, result.Skip{Backend: backend, Reason: "the script wrote no report"})
		}
		return nil
	} else if err != nil {
		return err
	}
	points, err := moecomm.Points("the script's output", data)
	for _, p := range points {
		err = errors.Join(err, b.takeScriptPoint(p))
	}
	return err
}

// followScript takes each result as it is printed, and ends a script that falls silent.
func (b *Benchmark) followScript(ctx context.Context, backend string, argv []string) error {
	printed, output := io.Pipe()
	process, err := exec.Start(exec.Command{Argv: argv, Env: []string{"PYTHONUNBUFFERED=1"}, Output: output})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-ctx.Done():
		case <-process.Exited():
		}
		process.Stop(launcherGrace, nil)
		output.Close()
	}()
	silence := time.AfterFunc(b.Timeout, func() {
		cancel(fmt.Errorf("the script printed nothing for %s: if it only needs longer, raise --timeout", b.Timeout))
	})
	defer silence.Stop()
	if b.Task.Index > 0 { // only the first rank prints
		silence.Stop()
	}
	transcript := moecomm.Transcript{Metadata: b.metadata()}
	for lines := bufio.NewReader(printed); ; {
		line, err := lines.ReadString('\n')
		fmt.Fprint(b.Output, line)
		if silence.Reset(b.Timeout); b.Task.Index > 0 || strings.Contains(line, "queued and waiting for resources") {
			silence.Stop()
		}
		if point, skip := transcript.Line(line); skip != "" {
			b.Skipped = append(b.Skipped, result.Skip{Backend: backend, Reason: skip})
		} else if point != nil {
			if err := b.takeScriptPoint(*point); err != nil {
				cancel(err)
			}
		}
		if err != nil {
			break
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if status := process.Status(); status != success {
		return fmt.Errorf("%s failed (%s)", filepath.Base(b.Script), status)
	}
	return nil
}

// takeScriptPoint adds what the script leaves out. A point that was printed is in its report again.
func (b *Benchmark) takeScriptPoint(p result.Point) error {
	e := p.Exchange
	if b.Task.Index > 0 || slices.ContainsFunc(b.Points, func(q result.Point) bool { return q.Exchange.Backend == e.Backend && q.Load == p.Load }) {
		return nil
	}
	if b.FP8Combine {
		p.Qualify(result.BasisFP8Combine)
	}
	b.stamp(&p)
	e.Iters, e.Warmup, p.Provenance.StartedAt = b.Iters, b.Warmup, time.Now()
	return b.add([]result.Point{p}, []Rounds{nil})
}
