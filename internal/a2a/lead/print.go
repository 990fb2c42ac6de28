package lead

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"

	"plateau/internal/a2a"
	"plateau/internal/result"
)

// Results is what --json prints.
func (b *Benchmark) Results() any {
	return struct {
		result.Results
		Skipped []result.Skip `json:"skipped,omitempty"`
	}{result.Results{Format: result.Format, Points: b.Points}, b.Skipped}
}

// WriteNotes follows the table of points with their kernels, and with what a reader needs to judge them.
func (b *Benchmark) WriteNotes(w io.Writer) {
	for _, p := range b.Points {
		if e := p.Exchange; e.Breakdown != nil {
			writeBreakdown(w, e)
		}
	}
	var notes []string
	note := func(holds bool, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); holds && !slices.Contains(notes, text) {
			notes = append(notes, text)
		}
	}
	for _, p := range b.Points {
		if e := p.Exchange; e.Payload != nil {
			note(true, "Times are those of each round's slowest rank. Rows are %d bytes of %s out, and %d of %s back.", e.Payload.DispatchRowBytes, e.Payload.Dispatch, e.Payload.CombineRowBytes, e.Payload.Combine)
			note(true, "Bytes are %s.", e.Payload.Convention)
			note(e.DirectOutput, "The experts wrote straight into the workspace; --copy_expert_output times that copy too.")
			note(!e.CacheFlush, "On the CPU, no cache was flushed between rounds.")
		}
	}
	for _, text := range notes {
		fmt.Fprintln(w, text)
	}
}

func writeBreakdown(w io.Writer, e *result.Exchange) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\n%s t%d\tkernel\tcount\tmean us on each rank\n", e.Backend, e.Tokens)
	for scope, kernels := range [][]result.Kernel{e.Breakdown.Dispatch, e.Breakdown.Combine, e.Breakdown.Other} {
		for _, k := range kernels {
			fmt.Fprintf(table, "%s\t%.60s\t%d", []string{"dispatch", "combine", "other"}[scope], k.Name, k.Count)
			for rank, times := range k.PerRank {
				fmt.Fprintf(table, "%c%.2f", "\t "[min(rank, 1)], times.Mean)
			}
			fmt.Fprintln(table)
		}
	}
	table.Flush()
}

// WriteRouting prints a line for each token that would be timed.
func (b *Benchmark) WriteRouting(w io.Writer) error {
	if b.Task.Index > 0 {
		return nil
	}
	buffered := bufio.NewWriter(w)
	lines := json.NewEncoder(buffered)
	var room [a2a.MaxTopK]int
	for _, size := range b.Sizes {
		inputs := b.Inputs(size)
		for rank := range b.Ranks {
			for token := range inputs.Tokens(rank) {
				err := lines.Encode(struct {
					Size    int   `json:"local_batch_size"`
					Rank    int   `json:"rank"`
					Token   int   `json:"token"`
					Experts []int `json:"experts"`
				}{size, rank, token, inputs.Route(room[:], rank, token)})
				if err != nil {
					return err
				}
			}
		}
	}
	return buffered.Flush()
}
