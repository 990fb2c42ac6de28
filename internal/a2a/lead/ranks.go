package lead

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"plateau/internal/a2a"
	"plateau/internal/a2a/world"
	"plateau/internal/store"
)

const ownIndex = "PLATEAU_A2A_INDEX"

func (b *Benchmark) runRanks(ctx context.Context) (err error) {
	c := &crew{output: b.Output}
	defer func() { c.stop(err == nil) }()
	if b.Task.Index > 0 {
		return b.follow(ctx, c)
	}
	hub, err := world.NewHub(b.Processes(), b.Srun != nil || b.Task.acrossNodes)
	if err != nil {
		return err
	}
	defer hub.Close()
	if err := b.launch(c, hub.Invitation); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	var joined atomic.Bool
	c.watch(ctx, cancel, &joined)

	stopWaiting := b.Display.Wait("starting the ranks")
	defer func() { stopWaiting() }()
	sizes := b.Sizes
	host := world.Host{Orders: b.orders(), StepLimit: b.Timeout, Joined: func() { joined.Store(true) }}
	host.Reports = func(texts []json.RawMessage) error {
		stopWaiting()
		remove(c.scaffold)
		err := b.take(texts, hub.Hosts)
		if stopWaiting = func() {}; len(sizes) > 0 {
			stopWaiting, sizes = b.Display.Wait(fmt.Sprintf("measuring %d tokens", sizes[0])), sizes[1:]
		}
		return err
	}
	if b.Srun == nil { // whose job may wait in the queue
		host.Patience = joinLimit
	}
	return c.explain(hub.Serve(ctx, host))
}

func rankEnvironment(invitation world.Invitation, indexVariable string, more ...string) []string {
	text, _ := json.Marshal(invitation) // it is three strings
	return append(more, a2a.InvitationVariable+"="+string(text), a2a.IndexVariable+"="+indexVariable)
}

// launch starts whatever ranks are this process's to start.
func (b *Benchmark) launch(c *crew, invitation world.Invitation) error {
	switch {
	case b.Task.Count > 0:
		if err := invite(b.meetingPlace(), invitation); err != nil {
			return err
		}
		c.scaffold = append(c.scaffold, b.meetingPlace())
		return c.start(rankName(0), b.rankArgv, rankEnvironment(invitation, b.Task.indexVariable)...)
	case b.Srun != nil:
		return b.launchBySrun(c, invitation)
	case slices.Contains(b.own, a2a.MPI):
		return b.launchByMPIRun(c, invitation)
	}
	for i := range b.Processes() {
		if err := c.start(rankName(i), b.rankArgv, rankEnvironment(invitation, ownIndex, ownIndex+"="+strconv.Itoa(i))...); err != nil {
			return err
		}
	}
	return nil
}

func (b *Benchmark) launchByMPIRun(c *crew, invitation world.Invitation) error {
	// Containers run as root. The ranks choose their own CPUs, as they do with the other backends.
	env := []string{"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1", "OMPI_MCA_odls_base_sigkill_timeout=0"}
	count := strconv.Itoa(b.Ranks)
	argv := []string{"mpirun", "--quiet", "-n", count, "--host", "localhost:" + count, "--oversubscribe", "--bind-to", "none"}
	// Open MPI's segments have names, which would outlive a rank that is killed. They go once all are mapped.
	if segments, err := os.MkdirTemp("/dev/shm", "plateau-a2a-"); err == nil {
		c.scaffold = append(c.scaffold, segments)
		env = append(env, "OMPI_MCA_btl_vader_backing_directory="+segments, "OMPI_MCA_btl_sm_backing_directory="+segments)
	}
	c.grace = launcherGrace
	return c.start("mpirun", append(argv, b.rankArgv...), rankEnvironment(invitation, mpirunIndex, env...)...)
}

// launchBySrun runs a copy of the program, since the nodes may not see this one.
func (b *Benchmark) launchBySrun(c *crew, invitation world.Invitation) error {
	dir, err := b.sharedScratch()
	if err != nil {
		return err
	}
	c.litter = append(c.litter, dir)
	argv := append([]string{filepath.Join(dir, filepath.Base(b.rankArgv[0]))}, b.rankArgv[1:]...)
	if err := store.Copy(b.rankArgv[0], argv[0], 0o700); err != nil {
		return err
	}
	c.grace = launcherGrace
	return c.start("srun", b.srun(b.own, argv), rankEnvironment(invitation, srunIndex)...)
}

var asksForGPUs = regexp.MustCompile(`^(-G|--gpus|--gres(=|$))`)

// srun's line has the user's arguments after plateau's, so that they win.
func (b *Benchmark) srun(backends, argv []string) []string {
	perNode := b.Processes() / b.Nodes
	own := strings.Fields(fmt.Sprintf("srun --nodes=%d --ntasks=%d --ntasks-per-node=%d --job-name=plateau-a2a --kill-on-bad-exit=1 --export=ALL --input=none",
		b.Nodes, b.Processes(), perNode))
	if slices.ContainsFunc(backends, func(name string) bool { return name == a2a.MPI || a2a.BackendNamed(name).Script }) {
		own = append(own, "--mpi=pmix")
	}
	if slices.ContainsFunc(backends, a2a.OnGPU) && !slices.ContainsFunc(b.Srun, asksForGPUs.MatchString) {
		own = append(own, "--gpus-per-node="+strconv.Itoa(perNode))
	}
	return slices.Concat(own, b.Srun, argv)
}

func (b *Benchmark) sharedScratch() (string, error) {
	parent, err := filepath.Abs(b.SharedDir)
	if err == nil {
		parent, err = os.MkdirTemp(parent, ".plateau-a2a-")
	}
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, sharedDirAdvice)
	}
	return parent, nil
}

// follow is the part of every task but the first: it starts its rank, and waits for it.
func (b *Benchmark) follow(ctx context.Context, c *crew) error {
	invitation, err := awaitInvitation(ctx, b.meetingPlace())
	if err != nil {
		return err
	}
	name := rankName(b.Task.Index)
	if err := c.start(name, b.rankArgv, rankEnvironment(invitation, b.Task.indexVariable)...); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-c.processes[0].Exited():
	}
	if status := c.processes[0].Status(); status != success {
		return fmt.Errorf("%s ended early (%s)", name, status)
	}
	return nil
}
