package report

import (
	"fmt"
	"strings"

	"plateau/internal/result"
)

// Topology describes a deployment, with a line for each role and one for the whole.
func Topology(d *result.Deployment) (lines []string) {
	if d == nil {
		return nil
	}
	for _, g := range d.Groups {
		line := fmt.Sprintf("%d × %s: %s", g.Count, g.Role, Shape(g))
		if g.MaxBatch > 0 {
			line += fmt.Sprintf(", batch up to %d", g.MaxBatch)
		}
		lines = append(lines, line)
	}
	if d.GPUs > 0 && d.Nodes > 0 {
		return append(lines, Count(d.GPUs, "GPU")+" on "+Count(d.Nodes, "node"))
	} else if d.GPUs > 0 {
		return append(lines, Count(d.GPUs, "GPU"))
	}
	return lines
}

// Shape is how one worker is split, as in TP8 EP8 attention-DP MTP3.
func Shape(g result.Group) string {
	words := []string{fmt.Sprintf("TP%d", max(g.TP, 1))}
	add := func(name string, size, plain int) {
		if size > plain {
			words = append(words, fmt.Sprintf("%s%d", name, size))
		}
	}
	add("PP", g.PP, 1)
	add("CP", g.CP, 1)
	add("EP", g.EP, 1)
	if g.AttentionDP {
		words = append(words, "attention-DP")
	}
	add("MTP", g.MTP, 0)
	add("EPLB", g.EPLBSlots, 0)
	return strings.Join(words, " ")
}

// Count is a number with its noun.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
