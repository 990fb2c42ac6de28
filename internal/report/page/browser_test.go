package page

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"plateau/internal/gate"
	"plateau/internal/history"
	rt "plateau/internal/report/reporttest"
	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/store"
)

const chart = "#frontier-chart"

var chromium rt.Chromium

func TestMain(m *testing.M) {
	defer chromium.Quit()
	m.Run()
}

func saved(tb testing.TB, r *Report) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), File)
	if err := store.Write(path, r.Write); err != nil {
		tb.Fatal(err)
	}
	return path
}

func pageOf(tb testing.TB, points ...result.Point) string {
	return saved(tb, &Report{Set: rt.Set("file.json", points...)})
}

// rivals are a cheap system and a quick one, each with a point off its frontier.
func rivals() []result.Point {
	points := []result.Point{
		rt.Point("cheap", 1, 50, 100), rt.Point("cheap", 8, 40, 500), rt.Point("cheap", 16, 10, 400), rt.Point("cheap", 64, 20, 1000),
		rt.Point("quick", 1, 100, 50), rt.Point("quick", 8, 80, 400), rt.Point("quick", 16, 60, 300), rt.Invalid(rt.Point("quick", 64, 90, 9000), "3 of 10 failed"),
	}
	for i := range points {
		points[i].Provenance.GPU = points[i].Job + "-gpu"
	}
	return points
}

func wantLines(t *testing.T, b *rt.Tab, within string, want map[string][][]float64) {
	t.Helper()
	got := map[string][][]float64{}
	for _, s := range b.Drawn(within) {
		if _, seen := got[s.Name]; s.Type == "line" && s.Name != "" && !seen {
			got[s.Name] = s.Data
		}
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(1e-5, 0)); diff != "" {
		t.Errorf("the lines in %s: %s", within, diff)
	}
}

func wantTexts(t *testing.T, b *rt.Tab, selector string, want ...string) {
	t.Helper()
	if got := b.Texts(selector); !slices.Equal(got, want) {
		t.Errorf("%s has %q, want %q", selector, got, want)
	}
}

func TestTheFirstScreenAnswersTheQuestion(t *testing.T) {
	b := chromium.Tab(t).Open(pageOf(t, rivals()...))
	if !rt.Eval[bool](b, `["#frontier-chart canvas", ".answer.first", ".formulas"].every((s) => document.querySelector(s).getBoundingClientRect().bottom <= innerHeight)`) {
		t.Error("the chart, the answer or the formulas lie below the first screen")
	}
	wantLines(t, b, "#frontier", map[string][][]float64{"cheap-gpu engine": {{20, 1000}, {40, 500}, {50, 100}}, "quick-gpu engine": {{80, 400}, {100, 50}}})
	for _, s := range b.Drawn("#frontier") {
		if slices.ContainsFunc(s.Data, func(mark []float64) bool { return mark[1] == 9000 }) {
			t.Errorf("the invalid point is drawn: %+v", s)
		}
	}
	b.Shows("#invalid", "quick · con64", "3 of 10 failed")
	b.Shows(".formulas", "output tokens ÷ duration ÷ all GPUs", "1000 ÷ mean TPOT", "1 invalid point left out")
	b.Hover(chart, 40, 500)
	b.Shows(".tip", "cheap", "concurrency 8", "1 × server: TP8 EP4", "8 GPUs on 1 node")

	b.Shows(".answer.first", "1,000 tok/s", "cheap", "concurrency 64")
	b.Type("#limit-output_throughput_per_user", "40")
	b.Shows(".answer.first", "500 tok/s", "cheap", "concurrency 8")
	b.Type("#limit-mean_e2el_ms", "2000")
	b.Shows(".answer.first", "400 tok/s", "quick", "Mean end-to-end latency: 1,250 ms")
	b.Shows(".answer:not(.first)", "100 tok/s", "−75.0%")
	b.Type("#limit-p99_ttft_ms", "1")
	b.Shows(".answer.first", "No point meets the limits")

	b.Click("#trace-0")
	wantLines(t, b, "#frontier", map[string][][]float64{"quick-gpu engine": {{80, 400}, {100, 50}}})
}

func TestAxesSwitchToLatencyAndCost(t *testing.T) {
	b := chromium.Tab(t).Open(pageOf(t, rivals()...))
	b.Choose("#x", "Mean end-to-end latency")
	wantLines(t, b, "#frontier", map[string][][]float64{"cheap-gpu engine": {{2000, 100}, {2500, 500}, {5000, 1000}}, "quick-gpu engine": {{1000, 50}, {1250, 400}}})
	b.Choose("#x", "p99 TTFT")
	b.Choose("#y", "Cost per million output tokens")
	b.Shows(".formulas", "99th percentile of (first token − request sent)", "price of a GPU-hour ÷ (3600 × output tokens/s per GPU)")
	// At $3.60 an hour, a million tokens cost $1000 over the rate. The second price is a tenth of that.
	b.Type(".setting:nth-last-child(2) .price", "3.6")
	b.Type(".setting:last-child .price", "0.36")
	wantLines(t, b, "#frontier", map[string][][]float64{"cheap-gpu engine": {{10, 10}, {80, 2}, {640, 1}}, "quick-gpu engine": {{10, 2}, {80, 0.25}}})
	b.Shows(".answer.first", "$0.250", "quick")
	b.Click("#log")
	b.OpenMark(chart, 80, 0.25)
	b.Shows("#detail-title", "quick · con8")
}

func TestUnlikePointsAreKeptApartAndLabelled(t *testing.T) {
	b := chromium.Tab(t).Open(pageOf(t,
		rt.Point("real", 1, 10, 10), rt.Qualified(rt.Point("rehearsal", 1, 90, 90), result.BasisSimulated),
		rt.Qualified(rt.Point("perfect", 1, 50, 50), result.BasisPerfectRouting), rt.StepPoint("steps", 8, 10),
	))
	wantLines(t, b, "#frontier", map[string][][]float64{"gpu engine": {{10, 10}}, "gpu engine · simulated": {{90, 90}}, "gpu engine · perfect-routing": {{50, 50}}})
	wantTexts(t, b, ".headline", "10.0 tok/s", "90.0 tok/s", "50.0 tok/s")
	b.Shows(".banner", "1 of 4 points")
	b.Hover(chart, 90, 90)
	b.Shows(".tip .tag", "simulated")

	b.Choose("#kind", "Gen-only")
	b.Choose("#y", "Decode steps/s per decode GPU")
	wantLines(t, b, "#frontier", map[string][][]float64{"gpu engine": {{200, 100}}})
	b.Shows(".answer.first", "100 steps/s", "acceptance assumed")
}

func TestAClickShowsAPointsDetails(t *testing.T) {
	run := rt.Run(t, rt.Trace(400, 1), rt.Trace(40, 2))
	set := rt.Read(t, run.Dir)
	for _, name := range []string{"sketch.json", "records.jsonl.zst"} {
		if err := os.WriteFile(filepath.Join(set.Points[1].Stored.Dir, name), []byte("damaged"), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	if err := run.WriteOrder(&store.Order{Jobs: []store.OrderedJob{{ID: "job", Loads: []string{"load0", "load1", "never"}}}}); err != nil {
		t.Fatal(err)
	}
	if err := WriteRun(run); err != nil {
		t.Fatal(err)
	}
	b, m := chromium.Tab(t).Open(filepath.Join(run.Dir, File)), set.Points[0].Metrics
	wantTexts(t, b, "#missing li", "job/never")
	b.OpenMark(chart, m["output_throughput_per_user"], m["output_throughput_per_gpu"])
	b.Shows("dialog", "job · load0", "org/model", "2027-01-02T03:04:00Z", "saturated, from")
	wantTexts(t, b, "#command", "plateau run 'my spec.yaml' --job job")

	latencies, timeline := b.Drawn("#latencies"), b.Drawn("#timeline")
	if len(latencies) != 4 || len(timeline) != 4 {
		t.Fatalf("%d distributions and %d curves over time, want 4 of each", len(latencies), len(timeline))
	}
	median := latencies[0].Data[slices.Index(result.SketchRanks, 50)]
	if !cmp.Equal(median, []float64{m["median_ttft_ms"], 50}, cmpopts.EquateApprox(1e-3, 0)) {
		t.Errorf("the median is drawn at %v, and is %v", median, m["median_ttft_ms"])
	}
	var output float64
	for _, mark := range timeline[0].Data {
		output += mark[1] / float64(len(timeline[0].Data))
	}
	if !cmp.Equal(output, m["output_throughput"], cmpopts.EquateApprox(1e-2, 0)) || timeline[0].Bands != 1 || math.Round(timeline[1].Data[60][1]) != 8 {
		t.Errorf("the output averages %v, want %v: %+v", output, m["output_throughput"], timeline[:2])
	}

	b.OpenRow(2)
	b.Shows("dialog", "job · load1", "no curves")
	if text := b.Texts("dialog")[0]; strings.Contains(text, run.Dir) {
		t.Errorf("the page gives away the run's path: %s", text)
	}
}

func TestTheTableSortsAndFilters(t *testing.T) {
	points := rivals()
	delete(points[0].Metrics, "output_throughput_per_gpu")
	b := chromium.Tab(t).Open(pageOf(t, points...))
	const perGPU = "#points :is(th, td):nth-child(5)"
	b.Click(perGPU + " button")
	wantTexts(t, b, perGPU+":is(td)", "9,000", "1,000", "500", "400", "400", "300", "50.0", "–")
	b.Click(perGPU + " button")
	wantTexts(t, b, perGPU+":is(td)", "50.0", "300", "400", "400", "500", "1,000", "9,000", "–")
	b.Type("#search", "Quick frontier")
	wantTexts(t, b, "#points td:nth-child(2)", "con1", "con8")
	b.OpenRow(2)
	b.Shows("dialog", "quick · con8", "Read from file.json")
}

// nights is a history whose level rose by a fifth at the 13th of 24 runs.
func nights(t *testing.T, job string) *history.History {
	h, err := history.OpenToAdd(t.TempDir())
	random := rand.New(rand.NewPCG(1, 1))
	for day := 0; day < 24 && err == nil; day++ {
		p := rt.Point(job, 8, 50, float64(100+20*(day/12))*(1+0.005*random.NormFloat64()))
		p.Provenance.StartedAt = time.Date(2027, 1, 1+day, 0, 0, 0, 0, time.UTC)
		_, err = h.Add(rt.Set(fmt.Sprint("night", day), p).Points, history.Place{Commit: fmt.Sprint("c0ffee", day)}, 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return h
}

func TestHistoryHasBandsLevelsAndVerdicts(t *testing.T) {
	g := gate.Gate{History: nights(t, "job")}
	b := chromium.Tab(t).Open(saved(t, &Report{Set: rt.Set("tonight", rt.Point("fresh", 8, 50, 1), rt.Point("job", 8, 50, 100)), Gate: g}))
	b.Shows("nav", "1 regression")
	wantTexts(t, b, ".trend .tag", "regression", "new")
	b.Shows(".trend", "800 tok/s, −16.", "the level moved +", "night12", "commit c0ffee12", "noise 0.")
	if trend := b.Drawn("#history")[0]; len(trend.Data) != 25 || math.Round(trend.Data[24][1]) != 800 || trend.Bands != 2 {
		t.Errorf("want 24 runs on two levels, and then 800: %+v", trend)
	}
	b.Hover("#history .chart", 24, 800)
	b.Shows(".tip", "800 tok/s", "regression")
	b.Choose("#trend-metric", "mean_tpot_ms")
	b.Shows(".trend", "20.0 ms", "lower is better")

	b.Open(saved(t, &Report{Set: &results.Set{}, Gate: g}))
	if drawn := b.Drawn("#history"); len(drawn) == 0 || len(drawn[0].Data) != 24 {
		t.Errorf("the history alone has %+v", drawn)
	}
}

func TestTwoResultsAreCompared(t *testing.T) {
	set := rt.Set("before", rt.Point("job", 1, 50, 100), rt.Point("job", 2, 40, 200), rt.Point("job", 4, 30, 300))
	set.Points = append(set.Points, rt.Set("after", rt.Point("job", 1, 50, 110), rt.Point("job", 2, 40, 100)).Points...)
	b := chromium.Tab(t).Open(saved(t, &Report{Set: set}))
	wantTexts(t, b, "#comparison td:nth-child(5)", "+10.0%", "−50.0%")
	b.Shows("#comparison", "A is before, and B is after", "too few runs to tell", "only A has job/con4")
	wantTexts(t, b, ".legend button", "gpu engine · before", "gpu engine · after")

	// Folders of repeats are the two sides, and give an interval.
	r := &Report{Set: &results.Set{}, Paths: []string{"a", "b"}}
	for source, perGPU := range map[string]float64{"a/1": 100, "a/2": 101, "a/3": 99, "b/4": 80, "b/5": 81, "b/6": 79} {
		r.Points = append(r.Points, rt.Set(source, rt.Point("job", 1, 50, perGPU)).Points...)
	}
	b.Open(saved(t, r))
	b.Shows("#comparison tbody", "−20.0%", "% to −", "worse", "regression")
}

func TestExchangesAreDrawnAgainstTokens(t *testing.T) {
	b := chromium.Tab(t).Open(pageOf(t, rt.ExchangePoint("TCP", 64, 20), rt.ExchangePoint("TCP", 1, 4), rt.ExchangePoint("MPI", 1, 2), rt.Invalid(rt.ExchangePoint("MPI", 64, 1), "wrong data")))
	wantTexts(t, b, "#exchanges h3", "Round trip", "Dispatch", "Combine", "Dispatch bandwidth", "Kernels of TCP", "Kernels of MPI")
	wantLines(t, b, "#exchanges", map[string][][]float64{"TCP": {{1, 12}, {64, 60}}, "MPI": {{1, 6}}})
	wantLines(t, b, "#exchanges .pair", map[string][][]float64{"TCP": {{1, 0.25}, {64, 3.2}}, "MPI": {{1, 0.5}}})
	b.Hover("#exchanges .pair:last-child .chart", 1, 0.5)
	b.Shows(".tip", "64 tokens per rank", "dispatch: send", "15.0 µs, 75.0%")
	b.OpenRow(1)
	if ranks := b.Drawn("dialog"); len(ranks) != 2 || ranks[1].Data[0][1] != 40 {
		t.Errorf("the ranks are drawn as %+v", ranks)
	}
}

// everything has every section, under one name.
func everything(t *testing.T, name string) *Report {
	p := rt.Point(name, 8, 50, 100)
	p.Labels, p.Metrics[name] = map[string]string{"series": name, name: name}, 1
	p.Provenance.Model, p.Provenance.Settings, p.Deployment.Groups[0].Role = strings.ReplaceAll(name, "/", ""), map[string]string{name: name}, name
	set := rt.Set("a"+name, p, rt.Invalid(rt.Point(name, 1, 1, 1), name), rt.StepPoint(name, 1, 1), rt.ExchangePoint(name, 1, 1))
	set.Points = append(set.Points, rt.Set("b", p).Points...)
	return &Report{Title: name, Set: set, History: nights(t, name)}
}

func TestMarkupStaysText(t *testing.T) {
	b := chromium.Tab(t).Open(saved(t, everything(t, rt.Markup)))
	for _, part := range []string{"h1", ".legend button", ".answer.first", "#invalid .finding", "#exchanges h3", "#comparison td", ".trend h3", "#points td"} {
		b.Shows(part, rt.Markup)
	}
	b.Hover("#exchanges .chart", 1, 3)
	b.Shows(".tip", rt.Markup)
	b.OpenMark(chart, 50, 100)
	b.Shows("dialog dd", rt.Markup)
	if made, title := rt.Eval[int](b, `document.querySelectorAll("img").length`), rt.Eval[string](b, "document.title"); made > 0 || !strings.HasPrefix(title, rt.Markup) {
		t.Errorf("the markup made %d elements, and the title %q", made, title)
	}
}

func TestThePageFitsAPhoneAndFollowsTheTheme(t *testing.T) {
	b := chromium.Tab(t)
	b.Resize(360, 740)
	b.Open(saved(t, everything(t, strings.Repeat("long_name", 12))))
	b.OpenRow(1)
	if wide := rt.Eval[[]string](b, `[document.documentElement, document.querySelector("dialog")].filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.tagName)`); len(wide) > 0 {
		t.Errorf("%v must be scrolled sideways", wide)
	}
	const colors = `[getComputedStyle(document.body).color, echarts.getInstanceByDom(document.querySelector("#frontier-chart")).getOption().color[0]]`
	light := rt.Eval[[]string](b, colors)
	b.Darken()
	if dark := rt.Eval[[]string](b, colors); dark[0] == light[0] || dark[1] == light[1] {
		t.Errorf("the colours are %v by day and %v by night", light, dark)
	}
}

func TestLittleGivesASensiblePage(t *testing.T) {
	b := chromium.Tab(t).Open(pageOf(t))
	wantTexts(t, b, "h2", "No points")

	b.Open(pageOf(t, rt.Point("only", 1, 50, 100)))
	b.Shows(".answer.first", "100 tok/s", "only")

	noGPUs, noUser := rt.Point("no GPU count", 1, 50, 100), rt.Point("not streamed", 2, 50, 100)
	delete(noGPUs.Metrics, "output_throughput_per_gpu")
	delete(noUser.Metrics, "output_throughput_per_user")
	b.Open(pageOf(t, noGPUs))
	b.Shows(".answer.first", "800 tok/s", "Output tokens/s in all")
	b.Open(pageOf(t, noGPUs, noUser, rt.Point("whole", 4, 5, 5)))
	b.Shows(".formulas", "2 of 3 points left out for lack of these figures")

	bare := result.Point{Job: "bare", Kind: result.KindServing, Verdict: result.Verdict{Valid: true}}
	odd := result.Point{Job: "odd", Kind: "unheard of", Metrics: result.Metrics{"wait_ms": 3}}
	b.Open(pageOf(t, bare, rt.Invalid(rt.Point("bad", 1, 1, 1), "all failed"), odd, result.Point{Kind: result.KindA2A}))
	b.Shows("main", "No valid point has the figures for a frontier", "all failed", "wait_ms")
	b.OpenRow(1)
	b.Shows("dialog", "bare")
}

func TestALargeReportStartsOnOneWorkload(t *testing.T) {
	b := chromium.Tab(t).Open(pageOf(t, campaign()...))
	if traces, rows := len(b.Texts(".legend button")), len(b.Texts("#points tbody tr")); traces != 10 || rows != 100 {
		t.Errorf("%d traces and %d rows at first, want 10 and 100", traces, rows)
	}
	b.Choose("#model", "All")
	if traces := len(b.Texts(".legend button")); traces != 50 {
		t.Errorf("%d traces for all models, want 50", traces)
	}
	b.Type("#search", "job299 con512")
	b.OpenRow(1)
	b.Shows("dialog", "job299 · con512", "model4")
}
