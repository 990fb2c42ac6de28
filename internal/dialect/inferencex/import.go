package inferencex

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/dialect/record"
	"plateau/internal/result"
	"plateau/internal/spec"
)

// RecognizesRow tells a result row by its keys.
func RecognizesRow(row gjson.Result) bool {
	return row.Get("hw").Exists() && (row.Get("conc").Exists() || row.Get("tput_per_gpu").Exists())
}

// ReadRow makes a point of a result row.
func ReadRow(row []byte) ([]result.Point, error) {
	r := newRowReader(row)
	if r.read(); r.err != nil {
		return nil, r.err
	}
	return []result.Point{r.Point}, nil
}

// rowReader holds one row while its point is made, and keeps the first fault.
type rowReader struct {
	result.Point
	fields map[string]gjson.Result
	err    error
}

func newRowReader(object []byte) *rowReader {
	return &rowReader{Point: record.NewPoint(), fields: gjson.Parse(string(object)).Map()}
}

// largest is far above any real figure, and keeps products of them finite.
const largest = 1e12

func (r *rowReader) has(name string) bool { return r.fields[name].Type != gjson.Null }

func (r *rowReader) text(name string) string { return r.fields[name].String() }

// flag is false for a field that is absent. A row has some of its flags as text.
func (r *rowReader) flag(name string) bool {
	value, err := strconv.ParseBool(cmp.Or(r.text(name), "false"))
	if err != nil {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: want true or false, found %.60s", name, r.fields[name].Raw))
	}
	return value
}

// number is zero for a field that is absent.
func (r *rowReader) number(name string) float64 {
	n, err := strconv.ParseFloat(cmp.Or(r.text(name), "0"), 64)
	if err != nil || !(n >= 0 && n <= largest) {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: want a number from 0 up, found %.60s", name, r.fields[name].Raw))
		return 0
	}
	return n
}

func (r *rowReader) count(name string) int {
	n := r.number(name)
	if n != float64(int32(n)) {
		r.err = cmp.Or(r.err, fmt.Errorf("%s: want a whole number, found %.60s", name, r.fields[name].Raw))
		return 0
	}
	return int(n)
}

func (r *rowReader) read() {
	for _, name := range []string{"hw", "model", "conc"} {
		if !r.has(name) {
			r.err = cmp.Or(r.err, fmt.Errorf("it has no %s, so it is not a result row", name))
		}
	}
	r.Workload = result.Workload{Mode: spec.EndToEnd, Dataset: r.text("scenario_type"), Concurrency: r.count("conc")}
	r.labels()
	from := &r.Provenance
	from.Engine, from.Model, from.Image, from.GPU = r.text("framework"), r.text("model"), r.text("image"), r.Labels[labelHardware]
	from.Fingerprint = r.text(labelFingerprint)
	r.topology()
	if strings.EqualFold(r.text("engine_mode"), offline) {
		r.Kind, r.Workload.Mode = result.KindGenOnly, spec.GenOnly
	}
	r.name()
	r.figures()
	r.qualify()
	r.judge()
}

// qualify keeps the marks that say what the figures are worth, plateau's own among them.
func (r *rowReader) qualify() {
	r.Qualify()
	if routing := cmp.Or(r.text("moe_routing"), realRouting); routing != realRouting {
		r.Qualify(spec.SafeName(routing) + "-routing")
	}
	if r.flag("simulated") || strings.HasPrefix(r.text("hw"), simulatedPrefix) {
		r.Qualify(result.BasisSimulated)
	}
	if r.has("invalid") {
		record.Invalidate(&r.Point, "marked_invalid", "%s", r.text("invalid"))
	}
}

func (r *rowReader) labels() {
	for _, name := range []string{
		labelImage, labelModel, labelFramework, labelPrecision, labelSpecDecoding, labelISL, labelOSL, labelDisagg, labelRouting, labelSourceConfig,
		labelFingerprint, labelTransfer, labelPrefillHW, labelDecodeHW, labelIdleDecodeDP, labelDCP, "prefill_" + labelDCP, "decode_" + labelDCP,
	} {
		if r.has(name) {
			r.Labels[name] = r.text(name)
		}
	}
	router := r.fields["router"]
	for name, value := range map[string]string{
		labelHardware: strings.TrimPrefix(r.text("hw"), simulatedPrefix), labelModelPrefix: r.text("infmax_model_prefix"),
		labelMultinode: r.text("is_multinode"), labelRouterName: router.Get("name").String(), labelRouterVersion: router.Get("version").String(),
	} {
		if value != "" {
			r.Labels[name] = value
		}
	}
}

func (r *rowReader) group(role, prefix string) result.Group {
	g := result.Group{
		Role: role, Count: max(r.count(prefix+"num_workers"), 1), TP: max(r.count(prefix+"tp"), 1), PP: max(r.count(prefix+"pp"), 1),
		CP: max(r.count(prefix+"pcp_size"), 1), EP: max(r.count(prefix+"ep"), 1), AttentionDP: r.flag(prefix + "dp_attention"), MTP: r.count("mtp"),
	}
	gpus := cmp.Or(r.number("num_"+prefix+"gpu")/float64(g.Count), float64(g.TP)*float64(g.PP)*float64(g.CP))
	if g.GPUs = int(min(gpus, 1<<20)); float64(g.GPUs) != gpus {
		r.err = cmp.Or(r.err, fmt.Errorf("its %s workers would have %g GPUs each", role, gpus))
	}
	return g
}

// hasNoDecodeGPUs goes by the count of GPUs where there is one, as upstream does.
func (r *rowReader) hasNoDecodeGPUs() bool {
	if r.has("num_decode_gpu") {
		return r.count("num_decode_gpu") == 0
	}
	return r.has("decode_num_workers") && r.count("decode_num_workers") == 0
}

func (r *rowReader) topology() {
	d := &result.Deployment{PerfectRouting: r.text("moe_routing") == perfectRouting}
	switch {
	case !r.has("prefill_tp"):
		d.Nodes, d.Groups = 1, []result.Group{r.group(spec.Server, "")}
	case r.count("decode_tp") == 0 || r.hasNoDecodeGPUs():
		d.Groups = []result.Group{r.group(spec.Server, "prefill_")}
	default:
		d.Groups = []result.Group{r.group(spec.Prefill, "prefill_"), r.group(spec.Decode, "decode_")}
	}
	for _, g := range d.Groups {
		d.GPUs += gpusOf(g)
	}
	r.Deployment = d
}

// name makes a job of what the dashboard calls a config, and a load of the lengths and the concurrency.
func (r *rowReader) name() {
	words := []string{cmp.Or(r.Labels[labelModelPrefix], record.ModelName(r.text("model"))), r.text("precision"), r.Labels[labelHardware], r.text("framework")}
	if speculation := cmp.Or(r.text("spec_decoding"), noSpeculation); speculation != noSpeculation {
		words = append(words, speculation+r.text("mtp"))
	}
	for _, g := range r.Deployment.Groups {
		words = append(words, topologyWord(g))
	}
	r.Job = spec.SafeName(strings.Join(words, "-"))

	load := cmp.Or(r.text("scenario_type"), "load")
	if isl, osl := r.count("isl"), r.count("osl"); isl > 0 && osl > 0 {
		r.Workload.ISL, r.Workload.OSL, load = strconv.Itoa(isl), strconv.Itoa(osl), fmt.Sprintf("isl%d_osl%d", isl, osl)
	}
	if offload := cmp.Or(r.text("kv_offloading"), r.text("offloading"), "none"); offload != "none" {
		load += "_offload-" + offload
	}
	r.Load = spec.SafeName(fmt.Sprintf("%s_con%d", load, r.Workload.Concurrency))
}

// topologyWord is such as tp8, or decode1xtp32ep32dpa.
func topologyWord(g result.Group) (word string) {
	if g.Role != spec.Server || g.Count > 1 {
		word = fmt.Sprintf("%s%dx", g.Role, g.Count)
	}
	word += fmt.Sprint("tp", g.TP)
	for i, size := range []int{g.PP, g.CP, g.EP} {
		if size > 1 {
			word += fmt.Sprint([]string{"pp", "cp", "ep"}[i], size)
		}
	}
	if g.AttentionDP {
		word += "dpa"
	}
	return word
}

// times reads the latencies, whose names have a suffix and whose unit is so many milliseconds.
func (r *rowReader) times(suffix string, unit float64) {
	for _, latency := range latencyNames {
		for _, statistic := range statistics {
			if value := r.number(statistic + "_" + latency + suffix); value > 0 {
				r.Metrics[metricOf(r.Kind, statistic, latency)] = value * unit
			}
		}
	}
}

func (r *rowReader) figures() {
	r.times("", 1000)
	m, d := r.Metrics, r.Deployment
	gpus, decodeGPUs := float64(d.GPUs), gpusOf(d.Groups[len(d.Groups)-1])
	total, output := r.number("tput_per_gpu")*gpus, r.number("output_tput_per_gpu")*float64(decodeGPUs)
	if r.Kind == result.KindGenOnly {
		r.steps(output, decodeGPUs)
		return
	}
	for name, rate := range map[string]float64{"total_token_throughput": total, "output_throughput": output} {
		if rate > 0 {
			m[name], m[name+"_per_gpu"] = rate, rate/gpus
		}
	}
	if tpot := m["mean_tpot_ms"]; tpot > 1/largest {
		m["output_throughput_per_user"] = 1000 / tpot
	}
}

// judge has little to go on: most rows do not say how many requests failed.
func (r *rowReader) judge() {
	if r.fields["benchmark_outcome"].Get("status").String() == "failed" || r.number("num_requests_successful") < r.number("num_requests_total") {
		record.Invalidate(&r.Point, "requests_failed", "the row says that requests failed")
	}
	if r.number("tput_per_gpu") == 0 {
		record.Invalidate(&r.Point, "empty_output", "the row has no throughput")
	}
}
