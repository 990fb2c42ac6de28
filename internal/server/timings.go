package server

import (
	"context"

	"github.com/tidwall/gjson"

	"plateau/internal/jsoncheck"
	"plateau/internal/result"
)

// phases are the spans between the times, in seconds, that /perf_metrics has for a request.
var phases = []struct{ name, from, to string }{
	{"preprocess", "server_arrival_time", "arrival_time"},
	{"queue", "arrival_time", "first_scheduled_time"},
	{"first_token", "first_scheduled_time", "first_token_time"},
	{"postprocess", "first_token_time", "server_first_token_time"},
	{"later_tokens", "first_token_time", "last_token_time"},
	{"kv_transfer", "kv_cache_transfer_start", "kv_cache_transfer_end"},
}

// workerTimings says where an item keeps its times: in itself or, from a router, once for each role.
var workerTimings = map[string]string{
	"":         "perf_metrics.timing_metrics",
	"prefill_": "ctx_perf_metrics.perf_metrics.timing_metrics",
	"decode_":  "gen_perf_metrics.perf_metrics.timing_metrics",
}

// DrainTimings returns the JSON list of finished requests' timings, which the server then forgets, or
// nil if it keeps none.
func (c *Client) DrainTimings(ctx context.Context) []byte {
	list, err := c.ask(ctx, 4*askTimeout, "/perf_metrics", nil)
	if err != nil || !jsoncheck.Valid(list) || !gjson.ParseBytes(list).IsArray() {
		return nil
	}
	return list
}

// AddPhases adds the mean of each phase in a list of timings to a report.
func AddPhases(list []byte, report *result.ServerReport) {
	sums, counts := map[string]float64{}, map[string]float64{}
	add := func(name string, times gjson.Result, from, to string) {
		if start, end := times.Get(from).Num, times.Get(to).Num; start > 0 && end >= start && end < 1e15 {
			sums[name] += (end - start) * 1000
			counts[name]++
		}
	}
	for _, item := range gjson.ParseBytes(list).Array() {
		report.PhaseRequests++
		add("router_first_token", item, "disagg_server_arrival_time", "disagg_server_first_token_time")
		for role, path := range workerTimings {
			times := item.Get(path)
			for _, phase := range phases {
				add(role+phase.name, times, phase.from, phase.to)
			}
		}
	}
	for name := range sums {
		sums[name] /= counts[name]
	}
	report.PhasesMs = sums
}
