package plan

import (
	"cmp"
	"fmt"
	"slices"

	"plateau/internal/engine"
	"plateau/internal/spec"
)

const (
	// Without a word on the size of a node, a job of up to largestMachine GPUs is taken to fit one.
	largestMachine, assumedNode = 8, 4

	firstWorkerPort, routerPort, firstSparePort = 8000, 8333, 20000
)

// workers lists those that a job's mode starts, and deals their ports. No port is dealt twice in a job,
// so it does not matter who shares a node.
func (p *planner) workers(job *Job) (workers []*engine.Instance) {
	port := firstWorkerPort
	for role, w := range p.Workers.All() {
		count := w.Count
		switch {
		case role == spec.Prefill && job.Mode == spec.CtxOnly:
			role, count = spec.Server, 1
		case role == spec.Prefill && job.Mode == spec.GenOnlyNoContext, role == spec.Decode && job.Mode == spec.CtxOnly:
			count = 0
		}
		for i := range count {
			if port == routerPort {
				port++
			}
			instance := &engine.Instance{
				Spec: p.Spec, Worker: w, Shape: p.shapes[w], Role: role, Name: role, Mode: job.Mode, Files: job.Files,
				Port: cmp.Or(w.Port, port), SparePorts: firstSparePort + (len(workers)+1)*engine.SparePortCount,
			}
			if role != spec.Server {
				instance.Name = fmt.Sprintf("%s-%d", role, i)
			}
			if role == spec.Decode {
				instance.Gate = job.Gate
			}
			workers, port, job.FixedPort = append(workers, instance), port+1, w.Port != 0
			job.GPUsUsed += instance.Shape.GPUs
		}
	}
	return workers
}

// place gives each worker its GPUs, and the job its size.
func (p *planner) place(job *Job, workers []*engine.Instance) (placed bool) {
	l := layout{perNode: p.Site.GPUsPerNode, compact: p.Packing == spec.Compact, ragged: p.engine.MPI}
	if l.perNode == 0 && (job.GPUsUsed <= largestMachine || p.engine.OneNode) {
		l.perNode, l.compact = job.GPUsUsed, true
	} else if job.GPUsPerNode = new(cmp.Or(l.perNode, assumedNode)); l.perNode == 0 {
		l.perNode = assumedNode
		p.File.Warn(&p.Site.GPUsPerNode, "is not given, so nodes are taken to have %d GPUs: say so in a site file or with --gpus-per-node", assumedNode)
	}
	domain := p.Site.NVLinkDomain
	for _, w := range workers {
		switch nodes := ceilDiv(w.Shape.GPUs, l.perNode); {
		case nodes > 1 && p.engine.OneNode:
			p.File.Fault(&w.TP, "%d GPUs do not fit a node of %d, and a %s server cannot span nodes", w.Shape.GPUs, l.perNode, p.Spec.Engine)
		case !l.ragged && w.Shape.GPUs%nodes != 0:
			p.File.Fault(&w.TP, "%d GPUs cannot be split evenly over %d nodes, as %s needs", w.Shape.GPUs, nodes, p.Spec.Engine)
		case domain > 0 && nodes > domain:
			p.File.Fault(&w.TP, "the %s worker needs %d nodes, and an NVLink domain has %d", w.Role, nodes, domain)
		default:
			continue
		}
		return false
	}

	job.Nodes = l.deal(workers, 0)
	segment := job.Nodes
	if domain > 0 && job.Nodes > domain {
		segment = l.bestSegment(workers, domain)
		job.Nodes = l.deal(workers, segment)
	}
	if wanted := p.Site.Segment; wanted == nil && domain > 0 || wanted != nil && *wanted {
		job.Segment = segment
	}
	job.TotalGPUs = job.Nodes * l.perNode
	markSharedNodes(workers)
	return true
}

// layout is a way of dealing GPUs to workers.
type layout struct {
	perNode int
	compact bool // workers may share a node
	ragged  bool // a worker may have unequal shares of its nodes
}

// bestSegment finds the segment size that takes the fewest nodes. Slurm keeps each segment inside one
// NVLink domain, and allocates whole segments only.
func (l layout) bestSegment(workers []*engine.Instance, domain int) (best int) {
	largest := slices.MaxFunc(workers, func(a, b *engine.Instance) int { return a.Shape.GPUs - b.Shape.GPUs })
	fewest := 0
	for segment := domain; segment >= ceilDiv(largest.Shape.GPUs, l.perNode); segment-- {
		if nodes := l.deal(workers, segment); best == 0 || nodes < fewest {
			best, fewest = segment, nodes
		}
	}
	return best
}

// deal gives each worker the next free GPUs of the first segment that has room, and returns the number
// of nodes. A segment size of zero is one segment without end. Where it can save nodes, the largest
// workers go first, so that smaller ones fill the gaps and none straddles a node needlessly.
func (l layout) deal(workers []*engine.Instance, segment int) (nodes int) {
	if l.compact || segment > 0 {
		workers = slices.Clone(workers)
		slices.SortStableFunc(workers, func(a, b *engine.Instance) int { return b.Shape.GPUs - a.Shape.GPUs })
	}
	var taken []int // GPUs, in each segment
	for _, w := range workers {
		for i := 0; ; i++ {
			if i == len(taken) {
				taken = append(taken, 0)
			}
			first, end := l.span(taken[i], w.Shape.GPUs)
			if segment == 0 || end <= segment*l.perNode {
				w.Shares, taken[i] = l.shares(i*segment*l.perNode+first, w.Shape.GPUs), end
				break
			}
		}
	}
	if segment == 0 {
		return ceilDiv(taken[0], l.perNode)
	}
	return len(taken) * segment
}

// packed reports whether a worker takes a plain run of GPUs, instead of equal shares of whole nodes.
func (l layout) packed(gpus int) bool { return l.compact && (l.ragged || gpus <= l.perNode) }

// span is the range of a segment's GPUs that a worker would use up.
func (l layout) span(taken, gpus int) (first, end int) {
	nextNode := ceilDiv(taken, l.perNode) * l.perNode
	switch {
	case !l.packed(gpus):
		return nextNode, nextNode + ceilDiv(gpus, l.perNode)*l.perNode
	case l.ragged || taken+gpus <= nextNode:
		return taken, taken + gpus
	}
	return nextNode, nextNode + gpus
}

func (l layout) shares(first, gpus int) (shares []engine.Share) {
	nodes := ceilDiv(gpus, l.perNode)
	for left := gpus; left > 0; first = (first/l.perNode + 1) * l.perNode {
		share := engine.Share{Node: first / l.perNode, GPUs: make([]int, min(left, l.perNode-first%l.perNode))}
		if !l.packed(gpus) {
			share.GPUs = share.GPUs[:ceilDiv(left, nodes-len(shares))]
		}
		for i := range share.GPUs {
			share.GPUs[i] = first%l.perNode + i
		}
		shares, left = append(shares, share), left-len(share.GPUs)
	}
	return shares
}

func markSharedNodes(workers []*engine.Instance) {
	tenants := map[int]int{}
	for _, w := range workers {
		for _, share := range w.Shares {
			tenants[share.Node]++
		}
	}
	for _, w := range workers {
		w.SharesNode = slices.ContainsFunc(w.Shares, func(share engine.Share) bool { return tenants[share.Node] > 1 })
	}
}
