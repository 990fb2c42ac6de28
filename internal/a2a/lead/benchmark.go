// Package lead runs an all-to-all benchmark: it chooses the backends, starts or joins the ranks, and turns
// their reports into points.
package lead

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"plateau/internal/a2a"
	"plateau/internal/dialect/moecomm"
	"plateau/internal/progress"
	"plateau/internal/result"
)

// Benchmark is one invocation.
type Benchmark struct {
	*a2a.Settings
	Flags *moecomm.Flags
	Task  Task
	// Srun, if not nil, has the arguments with which srun is to start the ranks.
	Srun []string
	// Nodes is how many it is to spread them over.
	Nodes int
	// SharedDir is a folder that all nodes see.
	SharedDir      string
	Python, Script string
	// Timeout is the longest that one step may take.
	Timeout time.Duration

	Display *progress.Display
	// Output gets what the ranks print.
	Output io.Writer
	// Save is called with each batch of new points, once they are in Points. rounds has the samples of each.
	Save func(points []result.Point, rounds []Rounds) error

	Points  []result.Point
	Skipped []result.Skip
	// Devices is the number of GPUs that the first rank sees.
	Devices int

	// named are the backends that were asked for by name, and own and scripted those that will be tried.
	named, own, scripted []string
	rankArgv             []string
	// source is the script's.
	source []byte
}

// ErrNothingRan is the end of a benchmark whose backends were all skipped.
var ErrNothingRan = errors.New("no backend can run")

// Prepare chooses the backends and finds what they need. It starts no rank.
func (b *Benchmark) Prepare(ctx context.Context) error {
	if err := b.choose(); err != nil {
		return err
	}
	for _, name := range b.Backends {
		if a2a.BackendNamed(name).Script {
			b.scripted = append(b.scripted, name)
		} else {
			b.own = append(b.own, name)
		}
	}
	if err := b.checkLaunch(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	b.rankArgv = []string{self, RankCommand}
	if _, err := exec.LookPath("mpirun"); err != nil && b.Task.Count == 0 && b.Srun == nil {
		b.skipAll(func(backend a2a.Backend) bool { return backend.Name == a2a.MPI }, "Open MPI's mpirun is not on the PATH: install it (Debian's openmpi-bin)")
	}
	native := func(backend a2a.Backend) bool { return backend.Native }
	if slices.ContainsFunc(b.own, func(name string) bool { return native(a2a.BackendNamed(name)) }) {
		if path, err := b.findRankProgram(ctx, self); err != nil {
			b.skipAll(native, err.Error())
		} else {
			b.rankArgv = []string{path}
		}
	}
	switch {
	case len(b.own)+len(b.scripted) == 0:
		return b.nothingRan()
	case len(b.own) == 0 || b.Srun != nil || b.Task.Count > 0: // the ranks check their own nodes
		return nil
	}
	return b.orders().CheckMemory(b.Ranks)
}

// choose replaces no name, and AllBackends, by backends.
func (b *Benchmark) choose() error {
	own := func(device string) (names []string) {
		for _, backend := range a2a.Backends {
			if backend.Device == device && !backend.Script {
				names = append(names, backend.Name)
			}
		}
		return names
	}
	b.named = slices.DeleteFunc(slices.Clone(b.Backends), func(name string) bool { return name == moecomm.AllBackends })
	switch {
	case len(b.named) < len(b.Backends):
		b.Backends = append(own(result.DeviceCPU), own(result.DeviceGPU)...)
		b.Backends = append(b.Backends, slices.DeleteFunc(slices.Clone(b.named), func(name string) bool { return slices.Contains(b.Backends, name) })...)
	case len(b.named) > 0:
	case b.Virtual:
		b.Backends = []string{a2a.CUDAOneSided}
	case b.Srun != nil:
		return errors.New("--on slurm needs --backend, since the nodes cannot be seen from here")
	case hasGPU():
		b.Backends = own(result.DeviceGPU)
	case b.Task.acrossNodes:
		b.Backends = []string{a2a.TCP}
	default:
		b.Backends = []string{a2a.SharedMemory}
	}
	return nil
}

func hasGPU() bool {
	visible, narrowed := os.LookupEnv("CUDA_VISIBLE_DEVICES")
	if narrowed && (visible == "" || visible == "-1" || visible == "NoDevFiles") {
		return false
	}
	_, err := os.Stat("/dev/nvidiactl")
	return err == nil
}

func (b *Benchmark) checkLaunch() error {
	switch {
	case b.Virtual && (len(b.Backends) > 1 || b.Backends[0] != a2a.CUDAOneSided):
		return fmt.Errorf("only %s has virtual ranks: NCCL takes one rank for each GPU, and CPU ranks need none", a2a.CUDAOneSided)
	case b.Virtual && b.Task.Count > 0:
		return errors.New("virtual ranks share one process: run plateau once, and give --ep_size")
	case b.PDL && !slices.ContainsFunc(b.Backends, a2a.OnGPU):
		return errors.New("--pdl is a way to launch GPU kernels, and no GPU backend is to run")
	case b.Task.Count > 0 && b.Srun != nil:
		return errors.New("--on slurm starts the ranks itself, and these are started already")
	case b.Task.Count > 0 && len(b.scripted) > 0 && len(b.Backends) > 1:
		return fmt.Errorf("under srun or mpirun, %s must be the only backend, since MPI can start only once in a launch", b.scripted[0])
	}
	if b.Srun != nil {
		if _, err := exec.LookPath("srun"); err != nil {
			return fmt.Errorf("--on slurm: %w", err)
		}
	}
	return b.checkScript()
}

func (b *Benchmark) skipAll(which func(a2a.Backend) bool, reason string) {
	b.own = slices.DeleteFunc(b.own, func(name string) bool {
		if !which(a2a.BackendNamed(name)) {
			return false
		}
		b.Skipped = append(b.Skipped, result.Skip{Backend: name, Reason: reason})
		return true
	})
}

func (b *Benchmark) nothingRan() error {
	var reasons strings.Builder
	for _, skip := range b.Skipped {
		fmt.Fprintf(&reasons, "\n  %s: %s", skip.Backend, skip.Reason)
	}
	return fmt.Errorf("%w:%s", ErrNothingRan, &reasons)
}

// orders are the settings that the ranks get.
func (b *Benchmark) orders() *a2a.Settings {
	orders := *b.Settings
	orders.Backends = b.own
	return &orders
}

// Run measures. Only the first task of a launch gets points.
func (b *Benchmark) Run(ctx context.Context) error {
	if len(b.own) > 0 {
		if err := b.runRanks(ctx); err != nil {
			return err
		}
	}
	for _, name := range b.scripted {
		if err := b.runScript(ctx, name); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if b.Task.Index == 0 && len(b.Points) == 0 {
		return b.nothingRan()
	}
	return nil
}

// Dismiss lets the other tasks of a launch end, when the first will not go on.
func (b *Benchmark) Dismiss(ctx context.Context) {
	if b.Task.Count > 1 && len(b.own) > 0 {
		b.own = nil
		_ = b.runRanks(ctx) // the reason for not going on is the error to tell
	}
}

// Planned is the number of points that there should be. A backend that nobody named may be skipped.
func (b *Benchmark) Planned() (points int) {
	for _, name := range b.Backends {
		if slices.Contains(b.named, name) || !slices.ContainsFunc(b.Skipped, func(s result.Skip) bool { return s.Backend == name }) {
			points += len(b.Sizes)
		}
	}
	return points
}

// add keeps the points in order of backend, and then of size.
func (b *Benchmark) add(points []result.Point, rounds []Rounds) error {
	b.Points = append(b.Points, points...)
	slices.SortStableFunc(b.Points, func(p, q result.Point) int {
		return slices.Index(b.Backends, p.Exchange.Backend) - slices.Index(b.Backends, q.Exchange.Backend)
	})
	return b.Save(points, rounds)
}

// Report is what has been measured so far, in the script's form.
func (b *Benchmark) Report() *moecomm.Report {
	report := moecomm.NewReport(b.metadata(), b.Skipped)
	for _, p := range b.Points {
		report.Add(p, b.Flags.IterStats)
	}
	return report
}

func (b *Benchmark) metadata() moecomm.Metadata {
	m := moecomm.NewMetadata(b.Settings, b.Task.Count > 0 || b.Srun != nil)
	m.Devices = b.Devices
	return m
}
