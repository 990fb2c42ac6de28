package benchserving

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"plateau/internal/result"
	"plateau/internal/score"
)

// object is a JSON object that keeps the order of its keys.
type object []member

type member struct {
	key   string
	value any
}

func (o *object) set(key string, value any) {
	if i := slices.IndexFunc(*o, func(m member) bool { return m.key == key }); i >= 0 {
		(*o)[i].value = value
	} else {
		*o = append(*o, member{key, value})
	}
}

// write spaces the object as Python's json.dump does, for scripts that match its text.
func (o object) write(w io.Writer) error {
	for i, m := range o {
		key, _ := json.Marshal(m.key) // a string always encodes
		value, err := json.Marshal(m.value)
		if err != nil {
			return fmt.Errorf("%s: %w", m.key, err)
		}
		lead := ", "
		if i == 0 {
			lead = "{"
		}
		fmt.Fprintf(w, "%s%s: %s", lead, key, value)
	}
	_, err := io.WriteString(w, "}")
	return err
}

// pythonFloat is a number that Python reads back as a float even when it is whole.
type pythonFloat float64

func (f pythonFloat) String() string {
	text := strconv.FormatFloat(float64(f), 'f', -1, 64)
	if math.IsInf(float64(f), 1) {
		return "inf"
	} else if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text
}

func (f pythonFloat) MarshalJSON() ([]byte, error) {
	if math.IsInf(float64(f), 1) {
		return []byte(`"inf"`), nil
	}
	return []byte(f.String()), nil
}

const dateLayout = "20060102-150405"

func (b *Bench) rate() pythonFloat {
	if b.Load.Rate == 0 || b.Load.Traffic.Ramp != "" {
		return pythonFloat(math.Inf(1))
	}
	return pythonFloat(b.Load.Rate)
}

func (b *Bench) defaultName(now time.Time) string {
	pace := b.rate().String() + "qps"
	if t := &b.Load.Traffic; t.Ramp != "" {
		pace = fmt.Sprintf("ramp-up-%s-%gqps-%gqps", t.Ramp, b.Load.Rate, t.FinalRate)
	}
	if b.Load.Concurrency > 0 {
		pace += fmt.Sprintf("-concurrency%d", b.Load.Concurrency)
	}
	model := b.Client.Model[strings.LastIndex(b.Client.Model, "/")+1:]
	return strings.Join([]string{cmp.Or(b.label, b.backend), pace, model, now.Format(dateLayout)}, "-")
}

// ResultPath is where the result file goes.
func (b *Bench) ResultPath(now time.Time) string {
	if filepath.IsAbs(b.resultFile) {
		return b.resultFile
	}
	return filepath.Join(b.resultDir, cmp.Or(b.resultFile, b.defaultName(now)+".json"))
}

// TimingsPath is where the server's /perf_metrics go.
func (b *Bench) TimingsPath(now time.Time) string {
	return filepath.Join(b.resultDir, b.defaultName(now)+"-perf_metrics.json")
}

// WriteResult writes the client's result JSON. The verdict stands under a key of its own, since
// InferenceX's scripts take any top-level key that ends in ms or holds tpot for a figure.
func (b *Bench) WriteResult(w io.Writer, p *result.Point, trace *result.Trace, now time.Time) error {
	o := b.header(p, now)
	m := p.Metrics
	o.set("duration", pythonFloat(m["duration"]))
	if b.Like == InferenceX {
		began := float64(trace.StartedAt.UnixMicro()) / 1e6
		if p.Stability != nil {
			began += m["saturated_start_s"]
		}
		o.set("benchmark_start_time_unix", pythonFloat(began))
		o.set("benchmark_end_time_unix", pythonFloat(began+m["duration"]))
	}
	o.set("completed", int(m["completed"]))
	if b.Like == VLLM || b.Like == "" {
		o.set("failed", p.Workload.Requests-int(m["completed"]))
	}
	o.set("total_input_tokens", int(m["total_input_tokens"]))
	o.set("total_output_tokens", int(m["total_output_tokens"]))
	o.set("request_throughput", pythonFloat(m["request_throughput"]))
	if o.set(b.goodputKey, nil); b.Load.Traffic.Goodput != (result.SLO{}) {
		o.set(b.goodputKey, pythonFloat(m["request_goodput"]))
	}
	o.set("output_throughput", pythonFloat(m["output_throughput"]))
	o.set("total_token_throughput", pythonFloat(m["total_token_throughput"]))
	b.addOwnKeys(&o, p)
	b.addArrays(&o, measured(p, trace.Records))
	for _, l := range b.chosenBlocks(m) {
		for _, s := range slices.Concat([]statistic{{key: "mean"}, {key: "median"}, {key: "std"}}, b.percentileStatistics()) {
			o.set(s.key+"_"+l.name+"_ms", pythonFloat(m[s.key+"_"+l.metric]))
		}
	}
	ours := map[string]any{"simulated": p.Simulated, "basis": p.Basis, "verdict": p.Verdict, "provenance": p.Provenance}
	if b.Like == "" {
		ours["workload"], ours["metrics"], ours["server"] = p.Workload, m, p.Server
	}
	if p.Stability != nil {
		ours["stability"] = p.Stability
	}
	o.set("plateau", ours)
	return o.write(w)
}

func (b *Bench) header(p *result.Point, now time.Time) (o object) {
	o.set("date", now.Format(dateLayout))
	if b.Like == VLLM {
		o.set("endpoint_type", b.backend)
	}
	o.set("backend", b.backend)
	if b.Like == VLLM || b.label != "" {
		o.set("label", orNull(b.label))
	}
	o.set("model_id", b.Client.Model)
	o.set("tokenizer_id", orNull(p.Provenance.Tokenizer))
	if b.Like == InferenceX {
		o.set("best_of", 1)
	}
	o.set("num_prompts", p.Workload.Requests)
	for _, pair := range b.metadata {
		o.set(pair.key, pair.value)
	}
	o.set("request_rate", b.rate())
	o.set("burstiness", pythonFloat(b.burstiness))
	o.set("max_concurrency", orNull(b.Load.Concurrency))
	if t := &b.Load.Traffic; t.Ramp != "" {
		o.set("ramp_up_strategy", t.Ramp)
		o.set("ramp_up_start_rps", b.Load.Rate)
		o.set("ramp_up_end_rps", t.FinalRate)
	}
	return o
}

func orNull[T comparable](value T) any {
	if value == *new(T) {
		return nil
	}
	return value
}

func (b *Bench) addOwnKeys(o *object, p *result.Point) {
	m := p.Metrics
	switch b.Like {
	case TRTLLM:
		o.set("user_throughput", pythonFloat(m["user_throughput"]))
		const theirs = "avg_decoded_tokens_per_iter"
		summary, percentiles, flat := map[string]any{}, map[string]any{}, map[string]any{}
		for _, key := range []string{"mean", "min", "max", "median", "std"} {
			summary[key] = pythonFloat(m[key+"_tokens_per_step"])
			flat[key+"_"+theirs] = summary[key]
		}
		for _, percentile := range b.Load.Traffic.Percentiles {
			key := score.PercentileName(percentile)
			flat[key+"_"+theirs] = pythonFloat(m[key+"_tokens_per_step"])
			percentiles["p"+pythonFloat(percentile).String()] = flat[key+"_"+theirs]
		}
		summary["percentiles"] = percentiles
		if o.set(theirs, summary); m["mean_tokens_per_step"] > 0 {
			for _, key := range slices.Sorted(maps.Keys(flat)) {
				o.set(key, flat[key])
			}
		}
	case VLLM:
		o.set("max_output_tokens_per_s", pythonFloat(m["max_output_tokens_per_s"]))
		o.set("max_concurrent_requests", int(m["max_concurrent_requests"]))
		o.set("rtfx", pythonFloat(0)) // a figure for audio, which that client writes as zero for text
		if totals := speculation(p); totals != nil {
			o.set("spec_decode_acceptance_rate", pythonFloat(acceptanceRate(totals)))
			o.set("spec_decode_acceptance_length", pythonFloat(m["acceptance_length"]))
			o.set("spec_decode_num_drafts", int(totals[result.TotalDrafts]))
			o.set("spec_decode_draft_tokens", int(totals[result.TotalDraftTokens]))
			o.set("spec_decode_accepted_tokens", int(totals[result.TotalAcceptedTokens]))
		}
	}
}

// addArrays adds a value for each request, with times in seconds.
func (b *Bench) addArrays(o *object, records []result.Record) {
	add := func(key string, value func(r *result.Record) any) {
		values := make([]any, len(records))
		for i := range values {
			values[i] = value(&records[i])
		}
		o.set(key, values)
	}
	addTime := func(key string, figure func(*result.Record) (float64, bool)) {
		add(key, func(r *result.Record) any {
			if ms, measured := figure(r); measured {
				return pythonFloat(ms / 1000)
			}
			return pythonFloat(0)
		})
	}
	if !b.KeepText && b.Like != InferenceX {
		return
	}
	add("input_lens", func(r *result.Record) any { return r.InputTokens() })
	add("output_lens", func(r *result.Record) any {
		if !r.Succeeded() {
			return 0
		}
		return r.OutputTokens
	})
	if !b.KeepText {
		return
	}
	addTime("ttfts", score.TTFT)
	add("itls", func(r *result.Record) any { return gapSeconds(r.GapsUs) })
	switch b.Like {
	case TRTLLM, "":
		addTime("e2els", score.E2EL)
	case VLLM:
		addTime("latencies", score.E2EL)
		addTime("start_times", func(r *result.Record) (float64, bool) { return float64(r.SentNs) / 1e6, true })
		addTime("queue_times", func(r *result.Record) (float64, bool) { return float64(r.WriteNs-r.DueNs) / 1e6, true })
	}
	add("generated_texts", func(r *result.Record) any { return r.Text })
	add("errors", func(r *result.Record) any { return cmp.Or(r.Failure, &result.Finding{}).Message })
}

type gapSeconds []uint32

func (gaps gapSeconds) MarshalJSON() ([]byte, error) {
	seconds := make([]float64, len(gaps))
	for i, us := range gaps {
		seconds[i] = float64(us) / 1e6
	}
	return json.Marshal(seconds)
}
