package inferencex

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/dialect/pyjson"
	"plateau/internal/result"
	"plateau/internal/spec"
)

// Export is points as result rows.
type Export struct {
	Rows []pyjson.Object
	// Notes say which points have no row and why, and what the rows lack.
	Notes []string
	// Invalid counts the points that were left out for their verdict.
	Invalid int
}

// Rows gives each valid point the row that process_result.py would. A row cannot say that it is invalid,
// so such a point is left out.
func Rows(points []result.Point) Export {
	export, lacking, simulated := Export{Rows: []pyjson.Object{}}, map[string]bool{}, 0
	for _, point := range points {
		w := newRowWriter(point)
		if err := w.write(); err != nil {
			export.Notes = append(export.Notes, fmt.Sprintf("%s/%s has no row: %v", point.Job, point.Load, err))
			if !point.Verdict.Valid {
				export.Invalid++
			}
			continue
		}
		maps.Copy(lacking, w.lacking)
		if export.Rows = append(export.Rows, w.row); point.Simulated {
			simulated++
		}
	}
	if simulated > 0 {
		export.Notes = append(export.Notes, fmt.Sprintf("%d of %d rows are simulated: their hw starts with %q, so that the dashboard skips them", simulated, len(export.Rows), simulatedPrefix))
	}
	if len(lacking) > 0 {
		names := slices.Sorted(maps.Keys(lacking))
		export.Notes = append(export.Notes, fmt.Sprintf("no matrix row or label gives %s, so rows say %q: add labels to the spec, or --label %s=VALUE", strings.Join(names, ", "), unknown, names[0]))
	}
	return export
}

// rowWriter holds one point while its row is written.
type rowWriter struct {
	result.Point
	row pyjson.Object
	// front is the server or the prefill workers. An aggregated server stands as prefill in a multi-node row.
	front, decode result.Group
	// given reads the labels as the fields of a row.
	given   *rowReader
	lacking map[string]bool
}

// labelOfField lets a label go by its field's name too.
var labelOfField = map[string]string{"infmax_model_prefix": labelModelPrefix, "is_multinode": labelMultinode}

func newRowWriter(p result.Point) *rowWriter {
	w := &rowWriter{Point: p, given: newRowReader([]byte("{}")), lacking: map[string]bool{}}
	w.Labels = map[string]string{}
	for name, value := range p.Labels {
		if _, renamed := labelOfField[name]; renamed || w.Labels[name] == "" {
			w.Labels[cmp.Or(labelOfField[name], name)] = value
		}
	}
	for name, value := range w.Labels {
		w.given.fields[name] = gjson.Result{Type: gjson.String, Str: value, Raw: strconv.Quote(value)}
	}
	return w
}

func (w *rowWriter) write() error {
	topologyErr := w.findGroups()
	isl, islErr := w.length(labelISL, w.Workload.ISL, "total_input_tokens")
	osl, oslErr := w.outputLength()
	if err := cmp.Or(w.invalidity(), topologyErr, w.refusal(), islErr, oslErr); err != nil {
		return err
	}
	w.identity(isl, osl)
	if w.Kind == result.KindGenOnly {
		w.stepFields(osl)
	} else if w.routing() != realRouting {
		w.row.Set("moe_routing", w.routing())
	}
	w.topology()
	w.throughputs()
	w.latencies()
	if w.Simulated {
		w.row.Set("hw", simulatedPrefix+w.row.Get("hw").(string), "simulated", true)
	}
	return w.given.err
}

// findGroups takes the topology of a point that has none, such as a client's result, from labels that
// are named as a row's fields, or from the number of GPUs that bench was given.
func (w *rowWriter) findGroups() error {
	r := w.given
	if perGPU := w.Metrics["output_throughput_per_gpu"]; perGPU > 0 && !r.has("tp") {
		r.fields["tp"] = gjson.Parse(fmt.Sprintf("%.0f", w.Metrics["output_throughput"]/perGPU))
	}
	if multinode := r.has("prefill_tp") || r.has("decode_tp"); w.Deployment == nil && (multinode || r.has("tp")) {
		if absent := r.absentWorkerFields(); multinode && len(absent) > 0 {
			return fmt.Errorf("its workers are not known: give a --label for each of %s", strings.Join(absent, ", "))
		}
		r.topology()
		w.Deployment, r.fields[labelMultinode] = r.Deployment, gjson.Parse(strconv.FormatBool(multinode))
	}
	w.front, w.decode = cmp.Or(w.Deployment.Group(spec.Server), w.Deployment.Group(spec.Prefill)), w.Deployment.Group(spec.Decode)
	return r.err
}

// absentWorkerFields have no default in a multi-node row, since a guess would misname the config or miscount its GPUs.
func (r *rowReader) absentWorkerFields() (absent []string) {
	for _, role := range []string{"prefill_", "decode_"} {
		for _, field := range []string{"num_workers", "tp", "ep", "dp_attention"} {
			if !r.has(role+field) && (role == "prefill_" || !r.hasNoDecodeGPUs()) {
				absent = append(absent, role+field)
			}
		}
	}
	return absent
}

func (w *rowWriter) invalidity() error {
	switch {
	case w.Verdict.Valid:
		return nil
	case len(w.Verdict.Reasons) > 0:
		return fmt.Errorf("it is invalid: %s", w.Verdict.Reasons[0].Message)
	}
	return errors.New("it is invalid")
}

func (w *rowWriter) refusal() error {
	total, output := w.rates()
	switch {
	case w.Kind != result.KindServing && w.Kind != result.KindGenOnly:
		return fmt.Errorf("rows describe serving, and its kind is %s", w.Kind)
	case w.Workload.Mode == spec.CtxOnly:
		return errors.New("it measures prefill alone")
	case w.Workload.Concurrency == 0 || w.Workload.Rate > 0:
		return errors.New("rows describe a fixed concurrency with no request rate")
	case w.front.GPUs == 0 && w.decode.GPUs > 0:
		return errors.New("rows need at least one prefill GPU")
	case w.front.GPUs == 0:
		return errors.New("its number of GPUs is not known; give it with --label tp=GPUS")
	case !(total > 0 && output > 0):
		return errors.New("its throughput is not known")
	case !w.Simulated && w.Labels[labelPrefillHW] == w.Labels[labelDecodeHW] && otherGPU(w.Labels[labelHardware], w.Provenance.GPU):
		return fmt.Errorf("it ran on %s, but its hw is %s; name the hardware with --label hw=%s", w.Provenance.GPU, w.Labels[labelHardware], modelOf(w.Provenance.GPU))
	}
	return nil
}

// length is the label's, or the fixed length, or the top of InferenceX's range, or else the mean.
func (w *rowWriter) length(label, described, totalMetric string) (int, error) {
	if text := w.Labels[label]; text != "" {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 {
			return 0, fmt.Errorf("its label %s is %.60q, and not a number of tokens", label, text)
		}
		return n, nil
	}
	var l spec.Length
	if l.UnmarshalText([]byte(described)) == nil && (l.Min == l.Max || l.Min == int(0.8*float64(l.Max))) {
		return l.Max, nil
	}
	if total, completed := w.Metrics[totalMetric], w.Metrics["completed"]; total > 0 && completed > 0 {
		return int(math.Round(total / completed)), nil
	}
	return 0, fmt.Errorf("its %[1]s is not known; give it with --label %[1]s=TOKENS", label)
}

// label never guesses: what neither a label nor the point says is unknown.
func (w *rowWriter) label(name, own string) string {
	value := cmp.Or(w.Labels[name], own)
	if value == "" {
		w.lacking[name] = true
	}
	return cmp.Or(value, unknown)
}

func (w *rowWriter) flag(label string, otherwise bool) bool {
	if !w.given.has(label) {
		return otherwise
	}
	return w.given.flag(label)
}

func (w *rowWriter) identity(isl, osl int) {
	w.row.Set(
		"hw", w.label(labelHardware, modelOf(w.Provenance.GPU)), "conc", w.Workload.Concurrency, "image", w.label(labelImage, w.Provenance.Image),
		"model", w.label(labelModel, w.Provenance.Model), "infmax_model_prefix", w.label(labelModelPrefix, ""),
		"framework", w.label(labelFramework, frameworkOf(w.Provenance.Engine)), "precision", w.label(labelPrecision, ""),
		"spec_decoding", w.speculation(), "disagg", w.flag(labelDisagg, w.decode.Count > 0),
	)
	if w.inMainRevision() {
		w.row.Set(labelFingerprint, w.Labels[labelFingerprint])
	}
	w.row.Set("isl", isl, "osl", osl)
	if name := w.Labels[labelRouterName]; name != "" {
		w.row.Set("router", pyjson.Object{{Key: "name", Value: name}, {Key: "version", Value: w.label(labelRouterVersion, "")}})
	}
	w.copyLabels(labelTransfer)
}

func (w *rowWriter) speculation() string {
	switch given := w.Labels[labelSpecDecoding]; {
	case given != "" && given != offline:
		return given
	case w.draftTokens() > 0:
		return mtp
	case w.Deployment == w.given.Deployment && !w.given.has(labelMTP): // only a client saw the server
		w.lacking[labelSpecDecoding] = true
		return unknown
	}
	return noSpeculation
}

func (w *rowWriter) copyLabels(names ...string) {
	for _, name := range names {
		if value := w.Labels[name]; value != "" {
			w.row.Set(name, value)
		}
	}
}

func (w *rowWriter) draftTokens() int { return cmp.Or(w.decode, w.front).MTP }

// inMainRevision also holds for the parallelism that only that revision's rows can describe.
func (w *rowWriter) inMainRevision() bool {
	_, fromMain := w.Labels[labelFingerprint]
	return fromMain || max(w.front.PP, w.front.CP, w.decode.PP, w.decode.CP) > 1
}

func (w *rowWriter) topology() {
	multinode := w.decode.Count > 0 || w.flag(labelMultinode, w.Deployment != nil && w.Deployment.Nodes > 1)
	if w.row.Set("is_multinode", multinode); !multinode {
		w.parallelism("", w.front)
		return
	}
	w.parallelism("prefill_", w.front)
	w.row.Set("prefill_num_workers", w.front.Count)
	if w.parallelism("decode_", w.decode); w.decode.Count == 0 {
		w.row.Set(labelIdleDecodeDP, strconv.FormatBool(w.given.flag(labelIdleDecodeDP)))
	}
	w.row.Set("decode_num_workers", w.decode.Count, "num_prefill_gpu", gpusOf(w.front), "num_decode_gpu", gpusOf(w.decode))
}

func gpusOf(g result.Group) int { return g.Count * g.GPUs }

func (w *rowWriter) parallelism(role string, g result.Group) {
	if w.row.Set(role+"tp", g.TP); w.inMainRevision() {
		w.row.Set(role+"pp", max(g.PP, 1), role+labelDCP, max(w.given.count(role+labelDCP), 1), role+"pcp_size", max(g.CP, 1))
	}
	w.row.Set(role+"ep", g.EP, role+"dp_attention", strconv.FormatBool(g.AttentionDP))
}

// rates are in tokens a second, or for a gen-only point in decode steps, as the dashboard has them.
func (w *rowWriter) rates() (total, output float64) {
	if w.Kind == result.KindGenOnly {
		return w.Metrics["decode_step_throughput"], w.Metrics["decode_step_throughput"]
	}
	return w.Metrics["total_token_throughput"], w.Metrics["output_throughput"]
}

func (w *rowWriter) throughputs() {
	total, output := w.rates()
	front, decode := float64(gpusOf(w.front)), float64(gpusOf(w.decode))
	w.row.Set("tput_per_gpu", total/(front+decode), "output_tput_per_gpu", output/cmp.Or(decode, front), "input_tput_per_gpu", (total-output)/front)
	w.copyLabels(labelPrefillHW, labelDecodeHW)
}

var (
	statistics   = []string{"mean", "median", "std", "p90", "p99", "p99.9"}
	latencyNames = []string{"ttft", "tpot", "itl", "e2el"}
)

// metricOf is the name under which a point of a kind has one of a row's times.
func metricOf(kind, statistic, latency string) string {
	if kind == result.KindGenOnly && latency == "tpot" {
		latency = "step_time"
	}
	return statistic + "_" + latency + "_ms"
}

// latencies are in seconds. A row from a worker's log has only the step time, and only the adapter's statistics of it.
func (w *rowWriter) latencies() {
	for _, latency := range latencyNames {
		for _, statistic := range statistics {
			ms, known := w.Metrics[metricOf(w.Kind, statistic, latency)]
			if !known || w.steps().Source != "" && (latency != "tpot" || statistic == "std" || statistic == "p99.9") {
				continue
			}
			if w.row.Set(statistic+"_"+latency, ms/1000); latency == "tpot" && ms > 1/largest && (statistic != "std" || w.inMainRevision()) {
				w.row.Set(statistic+"_intvty", 1000/ms)
			}
		}
	}
}

const realRouting, perfectRouting = "real", "perfect"

func (w *rowWriter) routing() string {
	if slices.Contains(w.Basis, result.BasisPerfectRouting) || w.Deployment != nil && w.Deployment.PerfectRouting {
		return perfectRouting
	}
	return cmp.Or(w.Labels[labelRouting], realRouting)
}
