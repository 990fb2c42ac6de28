package benchserving

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"plateau/internal/result"
	"plateau/internal/score"
)

// block is a latency as the clients print it: its name there, ours, its label and its heading.
type block struct{ name, metric, label, heading string }

var blocks = []block{
	{"ttft", "ttft_ms", "TTFT", "Time to First Token"},
	{"tpot", "tpot_ms", "TPOT", "Time per Output Token (excl. 1st token)"},
	{"itl", "itl_ms", "ITL", "Inter-token Latency"},
	{"e2el", "e2el_ms", "E2EL", "End-to-end Latency"},
	{"ttfa", "ttfa_ms", "TTFA", "Time to First Answer Token"},
	{"ttft_from_due", "ttft_from_due_ms", "TTFT from due time", "Time to First Token from Due Time"},
	{"client_queue_time", "client_queue_time_ms", "Client Queue Time", "Client-side Queueing"},
	{"e2el_including_client_queue", "e2el_from_due_ms", "E2EL incl. Client Queue", "Queue-inclusive End-to-end Latency"},
}

func blockNames() (names []string) {
	for _, b := range blocks {
		names = append(names, b.name)
	}
	return names
}

// statistic is a figure of a block: the start of its key, and of its label.
type statistic struct{ key, label string }

func (b *Bench) percentileStatistics() (all []statistic) {
	for _, p := range b.Load.Traffic.Percentiles {
		name := score.PercentileName(p)
		all = append(all, statistic{name, strings.ToUpper(name)})
	}
	return all
}

// chosenBlocks keeps a latency that was not measured only under --like, whose scripts expect its zeros.
func (b *Bench) chosenBlocks(m result.Metrics) []block {
	return slices.DeleteFunc(slices.Clone(blocks), func(l block) bool {
		_, measured := m["mean_"+l.metric]
		return !slices.Contains(b.blocks, l.name) || !measured && b.Like == ""
	})
}

const tableWidth = 50

type table struct {
	io.Writer
	metrics result.Metrics
}

func (t table) heading(text, fill string) {
	pad := max(tableWidth-len(text), 0)
	fmt.Fprintln(t, strings.Repeat(fill, pad/2)+text+strings.Repeat(fill, pad-pad/2))
}

func (t table) row(label, value string)           { fmt.Fprintf(t, "%-40s %-10s\n", label, value) }
func (t table) whole(label string, value float64) { t.row(label, fmt.Sprintf("%.0f", value)) }
func (t table) figure(label, metric string)       { t.row(label, fmt.Sprintf("%.2f", t.metrics[metric])) }

func (t table) ifMeasured(label, metric string) {
	if _, measured := t.metrics[metric]; measured {
		t.figure(label, metric)
	}
}

// WriteTable prints a point as the client does. Scripts match its labels, so spelling and case matter.
func (b *Bench) WriteTable(w io.Writer, p *result.Point) {
	t := table{w, p.Metrics}
	t.heading(" Serving Benchmark Result ", "=")
	b.writeTotals(t, p)
	statistics := []statistic{{"mean", "Mean"}, {"median", "Median"}}
	if b.Like == TRTLLM {
		statistics = append(statistics, statistic{"std", "Std Dev"})
		if _, speculated := p.Metrics["mean_tokens_per_step"]; speculated {
			t.heading("Avg Decoded Tokens per Iter", "-")
			for _, s := range slices.Concat(statistics, []statistic{{"min", "Min"}, {"max", "Max"}}, b.percentileStatistics()) {
				t.figure(s.label+" Avg Decoded Tokens per Iter:", s.key+"_tokens_per_step")
			}
		}
	}
	for _, l := range b.chosenBlocks(p.Metrics) {
		t.heading(l.heading, "-")
		for _, s := range slices.Concat(statistics, b.percentileStatistics()) {
			t.figure(s.label+" "+l.label+" (ms):", s.key+"_"+l.metric)
		}
	}
	if totals := speculation(p); totals != nil && b.Like == VLLM {
		t.heading("Speculative Decoding", "-")
		t.row("Acceptance rate (%):", fmt.Sprintf("%.2f", acceptanceRate(totals)))
		t.figure("Acceptance length:", "acceptance_length")
		t.whole("Drafts:", totals[result.TotalDrafts])
		t.whole("Draft tokens:", totals[result.TotalDraftTokens])
		t.whole("Accepted tokens:", totals[result.TotalAcceptedTokens])
	}
	if b.Like == "" {
		t.heading("The Measurement", "-")
		t.interval("Output throughput, 95% interval:", "output_throughput")
		t.interval("Mean TPOT, 95% interval:", "mean_tpot_ms")
		t.ifMeasured("Achieved concurrency:", "achieved_concurrency")
		t.ifMeasured("Output while saturated (tok/s):", "saturated_output_throughput")
		t.ifMeasured("Prefix cache hit rate:", "cache_hit_rate")
		t.ifMeasured("Acceptance length:", "acceptance_length")
		t.ifMeasured("Client's send lag (ms):", "mean_send_lag_ms")
		t.row("Clock:", p.Provenance.Clock)
		t.row("Verdict:", map[bool]string{true: "valid", false: "INVALID"}[p.Verdict.Valid])
	}
	t.heading("", "=")
}

func (b *Bench) writeTotals(t table, p *result.Point) {
	m, requests := p.Metrics, float64(p.Workload.Requests)
	failed := requests - m["completed"]
	if b.Like == TRTLLM {
		t.whole("Total requests:", requests)
	}
	t.whole("Successful requests:", m["completed"])
	if b.Like != InferenceX {
		t.whole("Failed requests:", failed)
	}
	if b.Like == VLLM && b.Load.Concurrency > 0 {
		t.whole("Maximum request concurrency:", float64(b.Load.Concurrency))
	}
	if b.Like == VLLM && b.Load.Rate > 0 && b.Load.Traffic.Ramp == "" {
		t.row("Request rate configured (RPS):", fmt.Sprintf("%.2f", b.Load.Rate))
	}
	t.figure("Benchmark duration (s):", "duration")
	t.whole("Total input tokens:", m["total_input_tokens"])
	t.whole("Total generated tokens:", m["total_output_tokens"])
	t.figure("Request throughput (req/s):", "request_throughput")
	if b.Load.Traffic.Goodput != (result.SLO{}) {
		t.figure("Request goodput (req/s):", "request_goodput")
	}
	t.figure("Output token throughput (tok/s):", "output_throughput")
	if b.Like == VLLM {
		t.figure("Peak output token throughput (tok/s):", "max_output_tokens_per_s")
		t.figure("Peak concurrent requests:", "max_concurrent_requests")
	}
	t.figure(b.totalLabel, "total_token_throughput")
	if b.Like != TRTLLM {
		return
	}
	t.figure("User throughput (tok/s):", "user_throughput")
	if failed > 0 { // perf-sanity looks for these two marks
		fmt.Fprintf(t, "%[1]s==!FAILED REQUESTS!%[1]s==\nTotal failed requests: %.0[2]f\n%[1]s!CHECK LOG FOR ERRORS!%[3]s\n",
			strings.Repeat("=", 21), failed, strings.Repeat("=", 20))
	}
}

// speculation returns the server's totals if it drafted any tokens.
func speculation(p *result.Point) map[string]float64 {
	if p.Server == nil || p.Server.Totals[result.TotalDraftTokens] == 0 {
		return nil
	}
	return p.Server.Totals
}

func acceptanceRate(totals map[string]float64) float64 {
	return 100 * totals[result.TotalAcceptedTokens] / totals[result.TotalDraftTokens]
}
