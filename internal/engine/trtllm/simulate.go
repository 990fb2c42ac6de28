package trtllm

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"time"

	"plateau/internal/engine"
	"plateau/internal/sim"
	"plateau/internal/spec"
	"plateau/internal/yamlfile"
)

// TensorRT-LLM's own defaults.
const defaultBatch, defaultTokens = 2048, 8192

// Simulate makes the simulator behave as trtllm-serve would with an options file and this process's
// environment, and print its iteration lines.
func Simulate(file *yamlfile.File, server *sim.Server, log io.Writer) {
	o := engine.Options{File: file, Root: file.Root}
	if server.Role == spec.Router {
		server.Decode = engine.Read[[]string](o, "generation_servers.urls")
		if os.Getenv(noContextVariable) != "1" {
			server.Prefill = engine.Read[[]string](o, "context_servers.urls")
		}
		return
	}
	sh, cfg := readShape(o, &spec.Worker{}), &server.Config
	cfg.DataRanks, cfg.DraftTokens, cfg.StreamInterval = sh.DataRanks, sh.Draft, max(sh.StreamInterval, 1)
	cfg.MaxBatchSize, cfg.MaxNumTokens = cmp.Or(sh.MaxBatch, defaultBatch), cmp.Or(sh.MaxTokens, defaultTokens)
	cfg.MaxSeqLen = cmp.Or(sh.MaxSeqLen, cfg.MaxSeqLen)
	cfg.FillGate, _ = strconv.Atoi(os.Getenv(gateVariable)) // none is zero
	if engine.Read[bool](o, iterationLogKey) {
		server.OnStep = (&iterationLog{out: log, shape: sh}).print
	}
}

// LogSteps makes a simulator that imitates no engine print iteration lines, so that it can be scored as one.
func LogSteps(server *sim.Server, log io.Writer) {
	shape := engine.Shape{DataRanks: server.Config.DataRanks, Draft: server.Config.DraftTokens}
	server.OnStep = (&iterationLog{out: log, shape: shape}).print
}

// iterationLog prints rank 0's line for each step, in the layout that has both step times in milliseconds.
type iterationLog struct {
	out      io.Writer
	shape    engine.Shape
	count    int
	previous string
}

func (l *iterationLog) print(step sim.Step) {
	ranks := l.shape.DataRanks
	share := func(n int) int { return (n + ranks - 1) / ranks }
	padded := share(step.Decoding)
	if i, _ := slices.BinarySearch(l.shape.GraphSizes, padded); padded > 0 && step.Prefilling == 0 && i < len(l.shape.GraphSizes) {
		padded = l.shape.GraphSizes[i]
	}
	l.count++
	now, took := time.Now(), strconv.FormatFloat(float64(step.Took)/1e6, 'f', -1, 64)+"ms"
	fmt.Fprintf(l.out, "[%s] [TRT-LLM] [RANK 0] [I] iter = %d, global_rank = 0, rank = 0, currank_total_requests = %d/%d, "+
		"host_step_time = %s, prev_device_step_time = %s, timestamp = %s, num_scheduled_requests: %d, "+
		"states = {'num_ctx_requests': %d, 'num_ctx_tokens': %d, 'num_generation_tokens': %d}\n",
		now.Format("01/02/2006-15:04:05"), l.count, share(step.Admitted), step.Admitted,
		took, cmp.Or(l.previous, "N/A"), now.Format(time.DateTime), share(step.Decoding)+share(step.Prefilling),
		share(step.Prefilling), share(step.PrefillTokens), padded*(1+l.shape.Draft))
	l.previous = took
}
