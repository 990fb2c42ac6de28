package benchserving

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"plateau/internal/dialect/record"
	"plateau/internal/result"
)

// RecognizesResult tells a client's result JSON by its keys.
func RecognizesResult(saved gjson.Result) bool {
	return saved.Get("output_throughput").Exists() || saved.Get("request_throughput").Exists()
}

var (
	figureKey = regexp.MustCompile(`^(duration|completed|total_(in|out)put_tokens|.*(throughput|goodput).*|.*_ms|max_output_tokens_per_s|max_concurrent_requests)$`)
	// spentKey matches what names the case or is an outcome. Any other single value is the user's metadata.
	spentKey = regexp.MustCompile(`^(backend|endpoint_type|label|model_id|request_rate|(max_)?concurrency|failed|rtfx|accept_length|total_.*|spec_decode_.*|.*_per_iter|.*_count)$`)
	// renamed are the figures that plateau has other names for.
	renamed = map[string]string{
		"request_goodput:": "request_goodput", "total_throughput": "total_token_throughput", "accept_length": "acceptance_length",
		"spec_decode_acceptance_length": "acceptance_length", "mean_avg_decoded_tokens_per_iter": "acceptance_length",
	}
)

// ReadResult makes a point of a client's result JSON.
func ReadResult(data []byte) ([]result.Point, error) {
	p, saved := record.NewPoint(), gjson.Parse(string(data)).Map()
	for key, value := range saved {
		if err := readKey(&p, key, value); err != nil {
			return nil, fmt.Errorf("%s: %w", key, err)
		}
	}
	describeLoad(&p, saved)
	judgeSaved(&p, saved)
	if ours := saved["plateau"]; ours.IsObject() {
		if err := readOurs(&p, ours); err != nil {
			return nil, fmt.Errorf("plateau: %w", err)
		}
	}
	addNearKeys(&p)
	return []result.Point{p}, nil
}

func readKey(p *result.Point, key string, value gjson.Result) (err error) {
	switch lower := strings.ToLower(key); {
	case renamed[key] != "" || figureKey.MatchString(key):
		return record.SetMetric(p, cmp.Or(renamed[key], key), value)
	case value.Type == gjson.JSON || value.Type == gjson.Null || spentKey.MatchString(key):
	case key == "date":
		p.Provenance.StartedAt, err = record.ParseTime(value, dateLayout)
	case slices.Contains([]string{"gpu", "gpu_type", "gpu_name", "hardware", "hw"}, lower):
		p.Provenance.GPU = max(p.Provenance.GPU, value.String()) // the same choice, whatever the keys' order
	case lower == "branch" || lower == "git_branch":
		p.Labels[result.LabelBranch] = value.String()
	case slices.Contains([]string{"commit", "git_commit", "commit_id", "git_sha"}, lower):
		p.Labels[result.LabelCommit] = max(p.Labels[result.LabelCommit], value.String())
	default:
		record.SetSetting(p, key, value)
	}
	return err
}

func describeLoad(p *result.Point, saved map[string]gjson.Result) {
	backend := cmp.Or(saved["backend"].Str, saved["endpoint_type"].Str)
	p.Provenance.Model = saved["model_id"].Str
	p.Job = joinNamed("-", record.ModelName(cmp.Or(p.Provenance.Model, "model")), backend, saved["label"].Str)
	w := &p.Workload
	w.Concurrency, w.Requests = int(saved["max_concurrency"].Int()), int(cmp.Or(saved["num_prompts"].Int(), saved["completed"].Int()))
	if rate := saved["request_rate"].Float(); !math.IsInf(rate, 0) && !math.IsNaN(rate) {
		w.Rate = rate
	}
	isl, osl := meanLengths(p)
	w.ISL, w.OSL = nominalLength(isl), nominalLength(osl)
	p.Load = loadName(w, w.ISL, w.OSL)
	p.Qualify()
}

func loadName(w *result.Workload, isl, osl string) string {
	var parts []string
	for _, part := range [][2]string{{"isl", isl}, {"osl", osl}, {"con", strconv.Itoa(w.Concurrency)}, {"rate", fmt.Sprintf("%g", w.Rate)}} {
		if part[1] != "" && part[1] != "0" {
			parts = append(parts, part[0]+part[1])
		}
	}
	return cmp.Or(strings.Join(parts, "_"), "all")
}

func meanLengths(p *result.Point) (isl, osl float64) {
	return p.Metrics["total_input_tokens"] / p.Metrics["completed"], p.Metrics["total_output_tokens"] / p.Metrics["completed"]
}

// addNearKeys covers a mean that lies near the border between two names.
func addNearKeys(p *result.Point) {
	isl, osl := meanLengths(p)
	outputs := nearLengths(osl)
	for _, input := range nearLengths(isl) {
		for _, output := range outputs {
			near := result.Point{Job: p.Job, Load: loadName(&p.Workload, input, output)}
			if near.Qualify(p.Basis...); near.Key != p.Key {
				p.NearKeys = append(p.NearKeys, near.Key)
			}
		}
	}
}

// nearLengths are the names of the means within 8%, nearest first. A whole mean is a fixed length, and has one.
func nearLengths(mean float64) []string {
	names := []string{nominalLength(mean)}
	for step := 1.0; step <= 16 && mean != math.Round(mean); step++ {
		for _, near := range []float64{mean * (1 + step/200), mean * (1 - step/200)} {
			if name := nominalLength(near); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func joinNamed(separator string, names ...string) string {
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return name == "" }), separator)
}

// nominalLength rounds a mean length to the one that was probably asked for. The file records no
// lengths, and a mean that wavers from run to run must not rename the load.
func nominalLength(mean float64) string {
	if !(mean >= 1 && mean < math.MaxInt32) {
		return ""
	}
	nominal := math.Exp2(math.Round(math.Log2(mean)))
	if hundreds := 100 * math.Round(mean/100); math.Abs(mean-hundreds) < min(0.003*mean, 2.5, math.Abs(mean-nominal)-2) {
		nominal = hundreds
	} else if math.Abs(mean/nominal-1) > 0.13 {
		step := math.Pow(10, math.Floor(math.Log10(mean))-1)
		if mean >= 30*step {
			step *= 5
		}
		nominal = math.Round(mean/step) * step
	}
	return strconv.FormatFloat(nominal, 'f', 0, 64)
}

func judgeSaved(p *result.Point, saved map[string]gjson.Result) {
	failed := saved["failed"].Int()
	if completed := saved["completed"]; completed.Exists() {
		failed = max(failed, int64(p.Workload.Requests)-completed.Int())
	}
	if failed > 0 {
		record.Invalidate(p, "requests_failed", "%d of %d requests failed", failed, p.Workload.Requests)
	}
	for _, name := range []string{"output_throughput", "request_throughput"} {
		if _, given := saved[name]; given && p.Metrics[name] == 0 {
			record.Invalidate(p, "empty_output", "%s is %s", name, saved[name].Raw)
			break
		}
	}
	if tpot := p.Metrics["mean_tpot_ms"]; tpot > 0 {
		p.Metrics["output_throughput_per_user"] = 1000 / tpot
	}
}

// readOurs takes what plateau's own client adds to the file.
func readOurs(p *result.Point, section gjson.Result) error {
	ours := struct {
		Simulated  bool              `json:"simulated"`
		Basis      []string          `json:"basis"`
		Verdict    *result.Verdict   `json:"verdict"`
		Provenance result.Provenance `json:"provenance"`
		Metrics    result.Metrics    `json:"metrics"`
	}{Verdict: &p.Verdict, Provenance: p.Provenance, Metrics: p.Metrics}
	if err := json.Unmarshal([]byte(section.Raw), &ours); err != nil {
		return err
	}
	if p.Provenance = ours.Provenance; ours.Simulated {
		p.Qualify(result.BasisSimulated)
	}
	// Other clients record no prompt form, and a series must outlast a change of client.
	p.Qualify(slices.DeleteFunc(ours.Basis, func(word string) bool { return slices.Contains([]string{"ids", "text", "templated", "chat"}, word) })...)
	return nil
}
