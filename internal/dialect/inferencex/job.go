package inferencex

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"plateau/internal/dialect/pyjson"
)

// job is one row of the matrix.
type job struct {
	revision revision
	entry    *entry
	row      *searchRow
	// One of the blocks is nil.
	fixed  *fixedBlock
	replay *replayBlock

	runners       []string
	runner        string
	concurrencies []int
	ep, dramGB    int
	smokeTest     bool
	flaws         flaw
	evaluation
}

// Write prints the matrix on one line, as upstream does.
func (m *Matrix) Write(w io.Writer) error {
	const chunk = 64 << 10
	text := append(make([]byte, 0, 2*chunk), '[')
	var o pyjson.Object
	for i, j := range m.jobs {
		if i > 0 {
			text = append(text, ", "...)
		}
		o = j.appendEvaluation(j.appendMembers(o[:0]))
		if text = pyjson.Append(text, o); len(text) >= chunk {
			if _, err := w.Write(text); err != nil {
				return err
			}
			text = text[:0]
		}
	}
	_, err := w.Write(append(text, "]\n"...))
	return err
}

// appendMembers gives each kind of job its keys in upstream's order.
func (j *job) appendMembers(o pyjson.Object) pyjson.Object {
	e, r := j.entry, j.row
	o.Set("image", e.Image, "model", e.Model, "model-prefix", e.ModelPrefix, "precision", e.Precision, "framework", e.Framework, "runner", j.runner)
	if j.fixed != nil {
		j.setFixed(&o)
	} else {
		j.setReplay(&o)
	}
	if router := cmp.Or(r.Router, e.Router); router != nil {
		o.Set("router", router.written)
	}
	if transfer := cmp.Or(r.Transfer, e.Transfer); transfer != "" {
		o.Set("kv-p2p-transfer", transfer)
	}
	return o
}

func (j *job) setFixed(o *pyjson.Object) {
	r, b := j.row, j.fixed
	name, longest := j.shapeName(), b.ISL+b.OSL+256
	if j.smokeTest {
		name, longest = "test", b.ISL+b.OSL
	}
	switch o.Set("isl", b.ISL, "osl", b.OSL); {
	case j.entry.Multinode:
		j.setWorkers(o)
		o.Set("conc", j.concurrencies, "max-model-len", longest)
	case j.smokeTest:
		j.setSizes(o)
		o.Set("ep", j.ep, "dp-attn", r.AttentionDP, "spec-decoding", r.Speculation, "conc", j.concurrencies[0], "max-model-len", longest)
	default:
		j.setSizes(o)
		o.Set("conc", j.concurrencies[0], "max-model-len", longest, "ep", j.ep, "dp-attn", r.AttentionDP, "spec-decoding", r.Speculation)
	}
	o.Set("exp-name", j.entry.ModelPrefix+"_"+name, "disagg", j.entry.Disagg, "run-eval", false)
}

func (j *job) shapeName() string {
	for _, name := range shapeNames {
		if shapes[name] == (shape{j.fixed.ISL, j.fixed.OSL}) && (name != "8k256" || j.revision == offlineRevision) {
			return name
		}
	}
	return fmt.Sprintf("%d_%d", j.fixed.ISL, j.fixed.OSL)
}

func (j *job) setSizes(o *pyjson.Object) {
	if o.Set("tp", j.row.TP); j.revision == mainRevision {
		o.Set("pp", j.row.PP, "dcp-size", j.row.DCP, "pcp-size", j.row.PCP)
	}
}

func (j *job) setWorkers(o *pyjson.Object) {
	block := func(w *worker) pyjson.Object {
		if !j.smokeTest {
			return w.written
		}
		full := slices.Clone(w.object()[:5]) // a smoke test always has additional-settings
		for _, m := range w.written {
			full.Set(m.Key, m.Value)
		}
		return full
	}
	o.Set("spec-decoding", j.row.Speculation, "prefill", block(j.row.Prefill), "decode", block(j.row.Decode))
}

func (j *job) setReplay(o *pyjson.Object) {
	r, multinode, inMain := j.row, j.entry.Multinode, j.revision == mainRevision
	if multinode {
		j.setWorkers(o)
	} else {
		j.setSizes(o)
		o.Set("ep", j.ep, "dp-attn", r.AttentionDP)
	}
	if inMain {
		o.Set("spec-decoding", r.Speculation)
	}
	if o.Set("conc", j.concurrencies[0]); inMain && multinode {
		o.Set("conc", j.concurrencies)
	}
	if inMain {
		o.Set("kv-offloading", r.KVOffloading, "total-cpu-dram-gb", j.dramGB)
	} else if !multinode {
		o.Set("offloading", r.Offloading)
	}
	if o.Set("duration", j.replay.Duration, "exp-name", j.entry.ModelPrefix+"_"+j.replayName()); multinode {
		o.Set("disagg", j.entry.Disagg)
	}
	if o.Set("scenario-type", replayScenario); r.KVBackend != nil {
		o.Set("kv-offload-backend", r.KVBackend.written)
	}
}

func (j *job) replayName() string {
	r, conc, offload := j.row, cmp.Or(j.namedConc, j.concurrencies[0]), ""
	if r.KVBackend != nil {
		offload = "_kv" + r.KVOffloading + "-" + r.KVBackend.Name
	}
	switch {
	case j.entry.Multinode:
		return fmt.Sprintf("p%s_d%s_conc%d%s", j.workerName(r.Prefill), j.workerName(r.Decode), conc, offload)
	case j.revision == offlineRevision:
		return fmt.Sprintf("tp%d_conc%d_offload%s", r.TP, conc, r.Offloading)
	}
	name := fmt.Sprintf("tp%d_conc%d%s", r.TP, conc, cmp.Or(offload, "_kvnone"))
	if r.Speculation != noSpeculation {
		name += "_spec-" + r.Speculation
	}
	return name
}

func (j *job) workerName(w *worker) string {
	name := fmt.Sprintf("%dx%d", w.Count, w.TP)
	if j.revision == mainRevision && w.EP != 1 {
		name += fmt.Sprint("ep", w.EP)
	}
	if j.revision == mainRevision && w.AttentionDP {
		name += "dpa"
	}
	return name
}
