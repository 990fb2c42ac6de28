package server

import (
	"bytes"
	"context"
	"errors"
	"math"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"plateau/internal/result"
)

// counterRoutes are tried in turn: trtllm-serve has JSON at the first and Prometheus text at the second.
var counterRoutes = []string{"/metrics", "/prometheus/metrics"}

// totals maps a counter's name, less its namespace and _total, to what it counts.
var totals = map[string]string{
	"prompt_tokens":                   result.TotalPromptTokens,
	"generation_tokens":               result.TotalOutputTokens,
	"tokens_predicted":                result.TotalOutputTokens,
	"frontend_output_tokens":          result.TotalOutputTokens,
	"prefix_cache_hits":               result.TotalCachedTokens,
	"cached_tokens":                   result.TotalCachedTokens,
	"prompt_cached_tokens":            result.TotalCachedTokens,
	"num_preemptions":                 result.TotalPreemptions,
	"num_retracted_requests":          result.TotalPreemptions,
	"spec_decode_num_drafts":          result.TotalDrafts,
	"spec_verify_calls":               result.TotalDrafts,
	"spec_decode_num_draft_tokens":    result.TotalDraftTokens,
	"spec_decode_num_accepted_tokens": result.TotalAcceptedTokens,
}

// Snapshot is the server's counters at one moment.
type Snapshot struct {
	route  string
	values map[string]float64
}

// Counters takes a snapshot, or returns nil if the server has no Prometheus page.
func (c *Client) Counters(ctx context.Context) *Snapshot {
	for _, route := range counterRoutes {
		values, err := c.scrape(ctx, route)
		if err == nil {
			return &Snapshot{route, values}
		}
		if errors.Is(err, context.DeadlineExceeded) {
			break
		}
	}
	return nil
}

// Work changes whenever the server computes for a request, and not when it is only asked for its counters.
func (s *Snapshot) Work() (sum int64) {
	for name, value := range s.values {
		if local := localName(name); totals[local] != "" || local == "n_decode" {
			sum += int64(value)
		}
	}
	return sum
}

// Growth adds to a report how much each counter has grown since a snapshot.
func (c *Client) Growth(ctx context.Context, before *Snapshot, report *result.ServerReport) error {
	after, err := c.scrape(ctx, before.route)
	if err != nil {
		return err
	}
	counters, known := map[string]float64{}, map[string]float64{}
	for name, value := range after {
		growth := value - before.values[name]
		if total := totals[localName(name)]; total != "" && growth < 0 {
			return errors.New(name + " went down: the server restarted, or several answer at this address")
		} else if total != "" {
			known[total] += growth
		}
		if growth > 0 && !math.IsInf(growth, 0) {
			counters[name] = growth
		}
	}
	report.Counters, report.Totals = counters, known
	return nil
}

func localName(name string) string {
	_, local, found := strings.Cut(name, ":")
	if !found {
		_, local, _ = strings.Cut(name, "_")
	}
	return strings.TrimSuffix(local, "_total")
}

// scrape sums each counter, and each histogram's sum and count, over its labels.
func (c *Client) scrape(ctx context.Context, route string) (map[string]float64, error) {
	page, err := c.ask(ctx, askTimeout, route, nil)
	if err != nil {
		return nil, err
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(page))
	if err != nil {
		return nil, err
	}
	values := map[string]float64{}
	add := func(name string, value float64) {
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			values[name] += value
		}
	}
	for name, family := range families {
		for _, series := range family.GetMetric() {
			switch {
			case series.Counter != nil:
				add(name, series.GetCounter().GetValue())
			case series.Untyped != nil && strings.HasSuffix(name, "_total"):
				add(name, series.GetUntyped().GetValue())
			case series.Histogram != nil:
				add(name+"_sum", series.GetHistogram().GetSampleSum())
				add(name+"_count", float64(series.GetHistogram().GetSampleCount())+series.GetHistogram().GetSampleCountFloat())
			}
		}
	}
	return values, nil
}
