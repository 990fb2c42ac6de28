package a2a

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"time"

	"plateau/internal/a2a/world"
	"plateau/internal/result"
)

// The environment of a rank's process.
const (
	InvitationVariable = "PLATEAU_A2A_INVITATION"
	// IndexVariable holds the name of the variable that has the process's index, since launchers differ.
	IndexVariable = "PLATEAU_A2A_INDEX_FROM"
)

// turns is how often CPU backends take over from each other at one size, so that a change in the
// machine's speed meets all of them.
const turns = 4

// copyRounds is the most that the plain copy is timed.
const copyRounds = 20

// Report is one process's news of a backend: that it was skipped, or its measurement at one size.
type Report struct {
	Backend string
	Skipped string
	Size    int
	Started time.Time
	Traits  Traits
	// Fault is set if the data was wrong; there is then no timing.
	Fault  *result.Finding
	Timing Timing
	Copies []float64
	// Ranks has the traffic of each local rank.
	Ranks []result.Traffic
}

// Serve is the whole life of a rank's process.
func Serve(openers map[string]Opener) error {
	var invitation world.Invitation
	index, err := strconv.Atoi(os.Getenv(os.Getenv(IndexVariable)))
	if err != nil || json.Unmarshal([]byte(os.Getenv(InvitationVariable)), &invitation) != nil {
		return fmt.Errorf("this is a rank of `plateau a2a`, which starts it: %s and %s are not set", InvitationVariable, IndexVariable)
	}
	runtime.GOMAXPROCS(2) // the heartbeat must run beside a rank that spins
	return Take(invitation, index, openers, func() { os.Exit(1) })
}

// Take joins a world as one of its processes, and does what the hub orders. See world.Join for lost.
func Take(invitation world.Invitation, index int, openers map[string]Opener, lost func()) (err error) {
	runtime.LockOSThread() // CUDA's context and the CPU that is pinned belong to a thread
	p := &Place{Settings: &Settings{}}
	if p.Member, err = world.Join(invitation, index, p.Settings, lost); err != nil {
		return err
	}
	for i := range p.Ranks / p.Processes() {
		p.Local = append(p.Local, index+i)
	}
	if err := p.sweep(openers); err != nil {
		p.Member.Fail(err)
	}
	p.Member.Leave()
	return nil
}

// trial is a backend under way.
type trial struct {
	Transport
	Report
}

func (p *Place) sweep(openers map[string]Opener) error {
	var trials []*trial
	var skips []Report
	tooLarge := p.Member.Agree(p.CheckMemory(len(p.Local) * p.Member.Neighbours()))
	for _, name := range p.Backends {
		if tooLarge != nil {
			skips = append(skips, Report{Backend: name, Skipped: tooLarge.Error()})
		} else if transport, err := openers[name](p); err != nil {
			skips = append(skips, Report{Backend: name, Skipped: err.Error()})
		} else {
			trials = append(trials, &trial{transport, Report{Backend: name}})
		}
	}
	p.Member.Report(skips)
	router := newRouter(p.Settings)
	for _, size := range p.Sizes {
		if len(trials) == 0 {
			break
		}
		if err := p.measure(trials, router, size); err != nil {
			return err
		}
		var reports []Report
		for _, t := range trials {
			reports = append(reports, t.Report)
		}
		p.Member.Report(reports)
	}
	for _, t := range slices.Backward(trials) {
		t.Close()
	}
	return nil
}

// measure checks each backend on other inputs, times it, and checks what the last timed round left.
func (p *Place) measure(trials []*trial, router *router, size int) error {
	probe, timed := router.inputs(size, 1), router.inputs(size, 0)
	for _, t := range trials {
		t.Report = Report{Backend: t.Backend, Size: size, Started: time.Now()}
	}
	probes, batches := p.batches(probe), p.batches(timed)
	for _, step := range []func(*trial) error{
		func(t *trial) error { return t.Load(batches) },
		func(t *trial) error { return t.Prepare() },
		func(t *trial) error { return t.Load(probes) },
		// In a second round, a rank that failed to wait for its peers would find the right data left over.
		func(t *trial) error { _, err := t.Run(0, 1); return err },
		func(t *trial) error { return p.check(t, probe) },
		func(t *trial) error { return t.Load(batches) },
	} {
		if err := p.each(trials, step); err != nil {
			return err
		}
	}
	if err := p.time(trials); err != nil {
		return err
	}
	traffic, rows := p.traffic(batches)
	return p.each(trials, func(t *trial) (err error) {
		if err := p.check(t, timed); err != nil {
			return err
		}
		t.Ranks = traffic
		t.Copies, err = t.Copy(ceilDiv(rows*timed.layout.DispatchRowBytes, p.Ranks), min(p.Iters, copyRounds))
		return err
	})
}

// each does something with the backends whose data has been right so far, all processes together.
func (p *Place) each(trials []*trial, do func(*trial) error) error {
	for _, t := range trials {
		if t.Fault != nil {
			continue
		}
		p.Member.Barrier()
		if err := do(t); err != nil {
			return fmt.Errorf("%s at %d tokens: %w", t.Backend, t.Size, err)
		}
	}
	return nil
}

func (p *Place) batches(in *Inputs) (batches []*Batch) {
	for _, rank := range p.Local {
		batches = append(batches, in.batch(rank))
	}
	return batches
}

func (p *Place) time(trials []*trial) error {
	runtime.GC() // or it would run during the rounds
	parts := 1
	if len(trials) > 1 && !slices.ContainsFunc(trials, func(t *trial) bool { return OnGPU(t.Backend) }) {
		parts = min(turns, p.Iters)
	}
	for part := range parts {
		err := p.each(trials, func(t *trial) error {
			timing, err := t.Run(p.Warmup, (p.Iters+part)/parts)
			t.Timing.extend(timing)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// check gives the trial the first fault that any rank finds.
func (p *Place) check(t *trial, in *Inputs) error {
	t.Report.Traits = t.Transport.Traits()
	for i, rank := range p.Local {
		delivery, err := t.Inspect(i)
		if err != nil {
			return err
		}
		t.Fault = cmp.Or(t.Fault, in.verify(rank, delivery, t.Report.Traits.Gathers))
	}
	faults := world.Share(p.Member, t.Fault)
	// A wrong dispatch makes wrong sums elsewhere, so it is the one to tell of.
	if cause := slices.IndexFunc(faults, func(f *result.Finding) bool { return f != nil && f.Code == wrongDispatch }); cause >= 0 {
		faults = faults[cause:]
	}
	t.Fault = cmp.Or(faults...)
	return nil
}

// Sends has the number of records that each rank sends to each, given the batches of the local ones.
func (p *Place) Sends(batches []*Batch) [][]int {
	var own [][]int
	for _, b := range batches {
		own = append(own, b.Sends)
	}
	return slices.Concat(world.Share(p.Member, own)...)
}

// traffic counts the rows of the local ranks, and those that all ranks send.
func (p *Place) traffic(batches []*Batch) (local []result.Traffic, rows int) {
	all := make([]result.Traffic, p.Ranks)
	for source, sends := range p.Sends(batches) {
		for target, count := range sends {
			all[source].SentRows += count
			all[target].ReceivedRows += count
			rows += count
		}
	}
	for i, rank := range p.Local {
		all[rank].Tokens = batches[i].Tokens
		local = append(local, all[rank])
	}
	return local, rows
}
