// Package simulator starts plateau's own simulated engine, as itself or in another engine's place.
package simulator

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"plateau/internal/engine"
	"plateau/internal/sim"
	"plateau/internal/spec"
)

// Engine hands the options over in a file. They are plateau's own keys, so they are checked here.
var Engine = engine.Engine{Shape: shape, Worker: worker, Router: router, MPI: true, FillGate: true, OwnTokenizer: true}

var program = []string{engine.Plateau, "sim"}

func shape(s *spec.Spec, w *spec.Worker) engine.Shape {
	var cfg sim.Config
	s.File.Decode(w.Options, "options", &cfg)
	cfg.Check(s.File)
	engine.RefuseKeys(s, &w.Nsys)
	if w.AttentionDP {
		cfg.DataRanks = max(w.TP, 1)
	}
	return engine.Shape{
		GPUs: max(w.TP, 1) * max(w.PP, 1) * max(w.CP, 1), DataRanks: cfg.DataRanks, MaxBatch: cfg.MaxBatchSize, MaxTokens: cfg.MaxNumTokens,
		MaxSeqLen: min(cfg.MaxSeqLen, cfg.KVTokens), ChunkedPrefill: true, Draft: cmp.Or(w.MTP, cfg.DraftTokens),
		EP: max(w.EP, 1), Slots: w.EPLBSlots, StreamInterval: cfg.StreamInterval,
	}
}

func identity(s *spec.Spec, role, host string, port int) []string {
	args := []string{"--host", host, "--port", engine.Port(port), "--model", cmp.Or(s.ServedModelName, s.Model)}
	if s.Tokenizer != "" && s.Tokenizer != spec.ServerTokenizer {
		args = append(args, "--tokenizer", s.Tokenizer)
	}
	if role != spec.Server {
		args = append(args, "--role", role)
	}
	return args
}

func sizeFlag(name string, value, usual int) []string {
	if value == usual || value == 0 {
		return nil
	}
	return []string{name, strconv.Itoa(value)}
}

func worker(w *engine.Instance) []engine.Process {
	args := identity(w.Spec, w.Role, w.Host(), w.Port)
	if w.Options != nil {
		args = append(args, "--config", engine.WriteFile(w.Spec, w.Files, w.Role+".yaml", func() *yaml.Node { return w.Options }))
	}
	args = append(append(args, sizeFlag("--data-ranks", w.Shape.DataRanks, 1)...), sizeFlag("--draft-tokens", w.MTP, 0)...)
	if w.Mode == spec.GenOnly || w.Mode == spec.GenOnlyNoContext {
		args = append(args, "--log-steps")
	}
	p := w.Serving(program, append(args, sizeFlag("--fill-gate", w.Gate, 0)...)...)
	p.CacheReset = sim.CacheResetRoute
	return []engine.Process{p}
}

func router(r *engine.Routing) engine.Process {
	engine.RefuseKeys(r.Spec, &r.Options)
	return r.Serving(program, append(identity(r.Spec, spec.Router, engine.Host(r.Node), r.Port), routes(r)...)...)
}

func routes(r *engine.Routing) (args []string) {
	for _, w := range slices.Concat(r.Prefill, r.Decode) {
		args = append(args, "--"+w.Role, w.Address())
	}
	return args
}

// TimeScale is how much a rehearsal shortens time.
const TimeScale = 0.05

// StandInForWorker swaps a worker's executable for the simulator, which reads the engine's own options
// file and environment where it can, and is told the limits otherwise.
func StandInForWorker(p engine.Process, w *engine.Instance) engine.Process {
	if p.SimArgs == nil {
		for _, flag := range [][]string{
			sizeFlag("--data-ranks", w.Shape.DataRanks, 1), sizeFlag("--max-batch-size", w.Shape.MaxBatch, 0),
			sizeFlag("--max-num-tokens", w.Shape.MaxTokens, 0), sizeFlag("--draft-tokens", w.Shape.Draft, 0),
			sizeFlag("--stream-interval", w.Shape.StreamInterval, 1),
		} {
			p.SimArgs = append(p.SimArgs, flag...)
		}
	}
	p.SimArgs = append(p.SimArgs, "--kv-tokens", fmt.Sprint(sim.MaxSize), "--time-scale", fmt.Sprint(TimeScale))
	return standIn(p, w.Spec, w.Host())
}

// StandInForRouter does the same for a router.
func StandInForRouter(p engine.Process, r *engine.Routing) engine.Process {
	if p.SimArgs == nil {
		p.SimArgs = routes(r)
	}
	return standIn(p, r.Spec, engine.Host(r.Node))
}

func standIn(p engine.Process, s *spec.Spec, host string) engine.Process {
	p.Argv = engine.CommandLine(&spec.Program{Args: p.SimArgs}, program, identity(s, p.Role, host, p.Port)...)
	p.Ranks, p.MPILauncher, p.OtherPorts, p.Health, p.CacheReset = 1, "", nil, "/health", ""
	return p
}
