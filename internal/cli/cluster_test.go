package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"plateau/internal/queue"
	"plateau/internal/store"
	"plateau/internal/testenv"
)

// login is a folder on the sandbox cluster's login node. Its run is the subfolder out.
type login struct {
	tb  testing.TB
	dir string
	// env is added to that of each command.
	env []string
}

// logIn also makes sure that the test leaves no job and no process behind.
func logIn(tb testing.TB, files ...string) *login {
	testenv.Sandbox(tb, "exec")
	l := &login{tb: tb, dir: folder(tb, files...)}
	tb.Cleanup(func() {
		if jobs := l.jobs("%i"); len(jobs) > 0 {
			tb.Errorf("jobs are left in the queue: %v", jobs)
			l.do(append([]string{"scancel"}, jobs...)...)
		}
		eventually(tb, "no process is left", func() bool { return len(l.processes()) == 0 })
	})
	return l
}

func (l *login) start(argv ...string) *running {
	return start(l.tb, l.dir, testenv.Sandbox(l.tb, "exec", slices.Concat([]string{"env"}, l.env, argv)...)...)
}

func (l *login) do(argv ...string) outcome { return l.start(argv...).wait() }

func (l *login) plateau(args ...string) outcome {
	return l.do(append([]string{plateauBinary(l.tb)}, args...)...)
}

// submit starts `plateau run` on spec.yaml. Its process id is in the file pid.
func (l *login) submit(more ...string) *running {
	return l.start(append([]string{"sh", "-c", `echo $$ > pid; exec "$@"`, "sh", plateauBinary(l.tb), "run", "spec.yaml", "--on", "slurm", "--partition", "batch", "--out", "out"}, more...)...)
}

func (l *login) signal(name string) {
	l.do("kill", "-"+name, strings.TrimSpace(read(l.tb, l.dir, "pid"))).exits(0)
}

// jobs has a field of each job in the queue that was submitted from this folder.
func (l *login) jobs(field string) (values []string) {
	for line := range strings.Lines(l.do("squeue", "--noheader", "--sort=i", "--format="+field+" %Z").exits(0).stdout) {
		if value, dir, _ := strings.Cut(strings.TrimSpace(line), " "); strings.HasPrefix(dir, l.dir) {
			values = append(values, value)
		}
	}
	return values
}

// processes lists the command lines, on any node, that name this folder.
func (l *login) processes() (found []string) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if line, _ := os.ReadFile(path); strings.Contains(string(line), l.dir) {
			found = append(found, string(line))
		}
	}
	return found
}

func (l *login) status() []queue.Summary {
	l.tb.Helper()
	return decode[struct{ Jobs []queue.Summary }](l.tb, l.plateau("status", "out", "--json").stdout).Jobs
}

func (l *login) wantStates(states ...queue.State) {
	l.tb.Helper()
	jobs := l.status()
	if !slices.EqualFunc(jobs, states, func(j queue.Summary, state queue.State) bool { return j.State == state }) {
		l.tb.Errorf("want the states %v, got %+v", states, jobs)
	}
}

// awaitPoints waits until the run has stored so many.
func (l *login) awaitPoints(count int) {
	l.tb.Helper()
	eventually(l.tb, "a point is stored", func() bool {
		run, err := store.Open(filepath.Join(l.dir, "out"))
		if err != nil {
			return false
		}
		points, _ := run.Points()
		return len(points) >= count
	})
}

// wantValid checks which of the stored points are valid. Any others must not be.
func (l *login) wantValid(loads ...string) {
	l.tb.Helper()
	var valid []string
	for _, p := range storedPoints(l.tb, l.dir) {
		if p.Verdict.Valid {
			valid = append(valid, p.Load)
		}
	}
	if !slices.Equal(valid, loads) {
		l.tb.Errorf("the valid points are %v, want %v", valid, loads)
	}
}

func (l *login) write(name, content string) {
	if err := os.WriteFile(filepath.Join(l.dir, name), []byte(content), 0o755); err != nil {
		l.tb.Fatal(err)
	}
}

func (l *login) rename(from, to string) {
	if err := os.Rename(filepath.Join(l.dir, from), filepath.Join(l.dir, to)); err != nil {
		l.tb.Fatal(err)
	}
}

// usePrograms puts the folder first on the PATH, so that its scripts stand in for an engine's programs.
func (l *login) usePrograms() {
	l.env = append(l.env, "PATH="+l.dir+":"+strings.TrimSpace(l.do("printenv", "PATH").exits(0).stdout))
}
