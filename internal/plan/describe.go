package plan

import (
	"cmp"

	"plateau/internal/engine"
	"plateau/internal/result"
)

// describe is the topology of a placed job.
func describe(job *Job, workers []*engine.Instance) result.Deployment {
	d := result.Deployment{Nodes: job.Nodes, GPUs: job.GPUsUsed}
	for _, w := range workers {
		sh := &w.Shape
		if d.Group(w.Role).Count == 0 {
			pp, cp := cmp.Or(sh.PP, w.PP, 1), cmp.Or(sh.CP, w.CP, 1)
			d.Groups = append(d.Groups, result.Group{
				Role: w.Role, GPUs: sh.GPUs, TP: cmp.Or(sh.TP, max(sh.GPUs/pp/cp, 1)), PP: pp, CP: cp, EP: max(sh.EP, 1),
				AttentionDP: sh.DataRanks > 1 || w.AttentionDP, MTP: sh.Draft, EPLBSlots: sh.Slots, MaxBatch: sh.MaxBatch,
			})
		}
		d.Groups[len(d.Groups)-1].Count++
		d.PerfectRouting = d.PerfectRouting || sh.PerfectRouting
	}
	return d
}
