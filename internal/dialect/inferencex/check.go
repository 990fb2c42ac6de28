package inferencex

import (
	"math"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"plateau/internal/dialect/pyjson"
	"plateau/internal/spec"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

// maxSize bounds a worker's sizes far above real use, and keeps their products in range.
const maxSize = 1 << 16

// checker holds one entry while it is checked against its revision's schema.
type checker struct {
	*yamlfile.File
	*Master
	*entry
}

func (m *Master) readEntry(report *yamlfile.Report, key, value *yaml.Node) *entry {
	e := &entry{key: key.Value}
	if value.Kind != yaml.MappingNode {
		report.FaultAt(key, "%s: want an entry, with image, model, scenarios and so on", key.Value)
		return e
	}
	c := checker{report.Open(value), m, e}
	c.Decode(value, key.Value, e)
	need(c.File, &e.Image, &e.Model, &e.ModelPrefix, &e.Precision, &e.Framework, &e.Runner, &e.Multinode)
	c.checkComponents(&e.components)
	if len(e.Scenarios.Fixed)+len(e.Scenarios.Replay) == 0 {
		c.Fault(&e.Scenarios, "needs fixed-seq-len or agentic-coding")
	}
	for i := range e.Scenarios.Fixed {
		c.checkFixed(&e.Scenarios.Fixed[i])
	}
	for i := range e.Scenarios.Replay {
		c.checkReplay(&e.Scenarios.Replay[i])
	}
	if m.revision == mainRevision && e.Disagg && !e.Multinode {
		c.Fault(&e.Disagg, "needs multinode: true")
	}
	if m.revision == mainRevision && len(e.Scenarios.Replay) > 0 && !strings.HasPrefix(e.Runner, clusterPrefix) {
		c.Fault(&e.Runner, "must start with %q in an entry with agentic-coding", clusterPrefix)
	}
	return e
}

// clusterPrefix marks a runner type whose nodes are all of one cluster.
const clusterPrefix = "cluster:"

func need(file *yamlfile.File, fields ...any) {
	for _, field := range fields {
		if !file.Given(field) {
			file.Fault(field, "is needed")
		}
	}
}

func (c checker) forbid(why string, fields ...any) {
	for _, field := range fields {
		if c.Given(field) {
			c.Fault(field, "%s", why)
		}
	}
}

// only refuses fields that the other revision lacks.
func (c checker) only(in revision, fields ...any) {
	if c.revision != in && slices.ContainsFunc(fields, c.Given) {
		c.forbid("belongs to the "+string(in)+" revision, but "+c.runnerPath+" is of the "+string(c.revision)+" revision", fields...)
	}
}

func (c checker) checkFixed(b *fixedBlock) {
	need(c.File, &b.ISL, &b.OSL, &b.Rows)
	spec.Within(c, &b.ISL, 1, workload.MaxTokens)
	spec.Within(c, &b.OSL, 1, workload.MaxTokens)
	for i := range b.Rows {
		r := &b.Rows[i]
		c.checkRow(r)
		c.forbid("is only for agentic-coding", &r.Offloading, &r.KVOffloading, &r.KVBackend)
		if c.Multinode {
			c.forbid("goes in prefill and decode when multinode is true", &r.EP, &r.AttentionDP)
		}
	}
}

func (c checker) checkReplay(b *replayBlock) {
	need(c.File, &b.Rows)
	c.only(offlineRevision, &b.Duration)
	c.only(mainRevision, &b.DRAMShare)
	if c.revision == mainRevision {
		b.Duration = 3600
	}
	if c.Given(&b.DRAMShare) && (b.DRAMShare <= 0 || b.DRAMShare > 1) {
		c.Fault(&b.DRAMShare, "must be above 0 and at most 1")
	}
	for i := range b.Rows {
		r := &b.Rows[i]
		c.checkRow(r)
		c.only(offlineRevision, &r.Offloading)
		c.only(mainRevision, &r.KVOffloading, &r.KVBackend)
		spec.OneOf(c, &r.Offloading, noOffload, "cpu", "ssd", "lmcache", "lmcache-mp", "hicache")
		spec.OneOf(c, &r.KVOffloading, noOffload, dramOffload)
		if c.revision == mainRevision && !c.Multinode {
			need(c.File, &r.KVOffloading)
		}
		if c.checkComponent(r.KVBackend); r.KVOffloading == dramOffload {
			need(c.File, &r.KVBackend, &b.DRAMShare)
		} else {
			c.forbid("needs kv-offloading: dram", &r.KVBackend)
		}
	}
}

func (c checker) checkRow(r *searchRow) {
	r.where = c.Where(c.NodeOf(r))
	if spec.OneOf(c, &r.Speculation, noSpeculation, mtp, draftModel, offline); r.Speculation == offline {
		c.only(offlineRevision, &r.Speculation)
	}
	c.checkConcurrency(r)
	c.checkComponents(&r.components)
	if c.Router != nil {
		c.forbid("is already given on the entry", &r.Router)
	}
	if c.Transfer != "" {
		c.forbid("is already given on the entry", &r.Transfer)
	} else if c.revision == mainRevision && c.Disagg && r.Transfer == "" {
		c.Fault(&c.Transfer, "is needed when disagg is true, here or on every row")
	}
	if !c.Multinode {
		c.forbid("needs multinode: true", &r.Prefill, &r.Decode)
		c.checkSizes(&r.sizes)
		return
	}
	c.forbid("goes in prefill and decode when multinode is true", &r.TP, &r.PP, &r.DCP, &r.PCP)
	if need(c.File, &r.Prefill, &r.Decode); r.Prefill != nil && r.Decode != nil {
		c.checkWorker(r.Prefill)
		c.checkWorker(r.Decode)
		if (r.Prefill.Hardware == "") != (r.Decode.Hardware == "") {
			c.Fault(r, "hardware goes on both prefill and decode, or on neither")
		}
	}
}

func (c checker) checkConcurrency(r *searchRow) {
	for i := range r.List {
		spec.Within(c, &r.List[i], 1, math.MaxInt32)
	}
	switch ranged := c.Given(&r.First) && c.Given(&r.Last); {
	case ranged == (len(r.List) > 0):
		c.Fault(r, "needs either conc-list, or conc-start with conc-end")
	case ranged:
		spec.Within(c, &r.First, 1, math.MaxInt32)
		spec.Within(c, &r.Last, r.First, math.MaxInt32)
	}
}

func (c checker) checkSizes(s *sizes) {
	need(c.File, &s.TP)
	c.only(mainRevision, &s.PP, &s.DCP, &s.PCP)
	for _, size := range []*int{&s.TP, &s.PP, &s.DCP, &s.PCP, &s.EP} {
		if c.Given(size) {
			spec.Within(c, size, 1, maxSize)
		}
	}
	if s.DCP > 0 && s.TP%s.DCP != 0 {
		c.Fault(&s.DCP, "must divide tp, which is %d", s.TP)
	}
}

func (c checker) checkWorker(w *worker) {
	need(c.File, &w.Count, &w.EP, &w.AttentionDP)
	spec.Within(c, &w.Count, 0, maxSize)
	c.checkSizes(&w.sizes)
	c.only(mainRevision, &w.Hardware)
	w.written = c.asWritten(w, w.object())
	if c.revision == mainRevision {
		w.written.Set("pp", w.PP, "dcp-size", w.DCP, "pcp-size", w.PCP)
	}
}

func (w *worker) object() (o pyjson.Object) {
	o.Set(
		"num-worker", w.Count, "tp", w.TP, "ep", w.EP, "dp-attn", w.AttentionDP, "additional-settings", w.Settings,
		"pp", w.PP, "dcp-size", w.DCP, "pcp-size", w.PCP, "hardware", w.Hardware,
	)
	return o
}

// asWritten has only the members that the file gives, in its order, since the matrix repeats a block as it stands.
func (c checker) asWritten(block any, all pyjson.Object) (written pyjson.Object) {
	for key, value := range yamlfile.Pairs(c.NodeOf(block)) {
		if i := slices.IndexFunc(all, func(m pyjson.Member) bool { return yamlfile.SameKey(m.Key, key.Value) }); i >= 0 {
			if written = append(written, all[i]); yamlfile.IsNull(value) {
				written[len(written)-1].Value = nil
			}
		}
	}
	return written
}

func (c checker) checkComponents(named *components) {
	c.only(mainRevision, &named.Router, &named.Transfer)
	if !c.Multinode {
		c.forbid("needs multinode: true", &named.Transfer)
	}
	if c.checkComponent(named.Router); named.Router != nil {
		need(c.File, &named.Router.Version)
	}
}

func (c checker) checkComponent(named *component) {
	if named == nil {
		return
	}
	if need(c.File, &named.Name); strings.HasPrefix(named.Version, "image:") {
		c.Fault(&named.Version, "must be the component's own release or commit, and not an image")
	}
	named.written = c.asWritten(named, pyjson.Object{{Key: "name", Value: named.Name}, {Key: "version", Value: named.Version}})
}
