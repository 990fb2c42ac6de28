package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"plateau/internal/report/frontier"
	rt "plateau/internal/report/reporttest"
	"plateau/internal/result"
	"plateau/internal/store"
)

// dashboardRow is an InferenceX result row. More fields may follow the usual ones.
func dashboardRow(concurrency int, tpot, perGPU float64, more string) string {
	return fmt.Sprintf(`{"hw": "b200", "model": "m", "framework": "trt", "precision": "fp4", "isl": 1024, "osl": 1024, "tp": 8, "conc": %d,
		"mean_tpot": %g, "tput_per_gpu": %g, "output_tput_per_gpu": %g %s}`, concurrency, tpot, 2*perGPU, perGPU, more) + "\n"
}

func TestOneReportShowsRealRunsOfEveryKind(t *testing.T) {
	var chromium rt.Chromium
	t.Cleanup(chromium.Quit)
	b := chromium.Tab(t)
	outcome, dir := runSpec(t, simSpec("", "[{isl: 16, osl: 4, concurrency: [1, 2], rounds: 2}]"))
	outcome.exits(0)
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	write("rows.json", dashboardRow(4, 0.01, 50, ""))
	write("steps.yaml", `{name: steps, model: m, engine: trtllm, workers: {prefill: {tp: 1}, decode: {tp: 1}}, loads: [{mode: gen_only, isl: 32, osl: 200, concurrency: 4}]}`)
	plateau(t, dir, "run", "steps.yaml", "--engine", "sim", "--out", "steps").exits(0)
	plateau(t, dir, strings.Fields("a2a --backend TCP --ep_size 2 --hidden_size 128 -b 1 -e 4 -f 4 --iters 3 --warmup 1 --kernel_breakdown --out a2a")...).exits(0)

	b.Open(filepath.Join(dir, "out", "report.html")).Shows(".banner", "simulated")
	plateau(t, dir, "report", "out", "rows.json", "steps", "a2a").exits(0, "report.html")
	b.Open(filepath.Join(dir, "report.html"))
	b.Shows("#frontier .legend", "b200 trt fp4", "simulated")
	b.Shows("#exchanges", "Dispatch bandwidth", "Kernels of TCP", "packDispatchKernel")
	b.Type("#search", "steps")
	b.OpenRow(1)
	b.Shows("#steps", "rows kept", "With the dropped rows")
	kept := decode[result.Results](t, read(t, dir, "steps/results.json")).Points[0].Steps.Kept
	if drawn := b.Drawn("#steps"); len(drawn) < 3 || len(drawn[0].Data) != kept {
		t.Errorf("want %d kept rows and some dropped: %+v", kept, drawn)
	}

	b.Open(filepath.Join(dir, "report.html")).OpenRow(2)
	command, err := shellquote.Split(b.Texts("#command")[0])
	if err != nil {
		t.Fatal(err)
	}
	if again := plateau(t, dir, append(command[1:], "--json")...).exits(0).points(); again[1].Key != storedPoints(t, dir)[1].Key {
		t.Errorf("%q measured %s", command, again[1].Key)
	}
}

func TestOtherToolsRowsGetFrontiersOfTheirOwn(t *testing.T) {
	const offline = `, "engine_mode": "offline", "tpot_unit": "decode_step", "assumed_tokens_per_step": 2, "moe_routing": `
	dir := folder(t, "rows.jsonl", dashboardRow(4, 0.01, 50, "")+dashboardRow(8, 0.02, 40, "")+dashboardRow(64, 0.04, 200, "")+
		dashboardRow(4, 0.01, 50, offline+`"real"`)+dashboardRow(8, 0.005, 200, offline+`"perfect"`))
	printed := inProcess(t, "report", filepath.Join(dir, "rows.jsonl"), "--out", filepath.Join(dir, "new/page.html"), "--json").exits(0)
	series := decode[struct{ Series []frontier.Listing }](t, printed.stdout).Series
	if len(series) != 3 || fmt.Sprint(series[0].Frontier[0].X, series[0].Frontier[1].X) != "25 100" || len(series[1].Frontier) != 1 || len(series[2].Frontier) != 1 {
		t.Errorf("%+v", series)
	}
	if !strings.HasPrefix(read(t, dir, "new/page.html"), "<!doctype html>") {
		t.Error("there is no page")
	}
}

func TestExportTakesItsFormatFromTheFilesName(t *testing.T) {
	run, dir := rt.Run(t, rt.Trace(16, 1)), t.TempDir()
	for name, start := range map[string]string{"a.CSV": "source,job,", "a.jsonl": `{"source":`, "a.parquet": "PAR1", "a.md": "### Serving", "a.svg": "<svg", "a.json": "{\n  \"format\": 1"} {
		inProcess(t, "export", run.Dir, "--out", filepath.Join(dir, name)).exits(0)
		if got := read(t, dir, name); !strings.HasPrefix(got, start) {
			t.Errorf("%s starts with %.40q", name, got)
		}
	}
	if csv := inProcess(t, "export", run.Dir, filepath.Join(dir, "a.json"), "--requests").exits(0, "Left out for lack of raw records: 1 point").stdout; strings.Count(csv, "\n") != 17 {
		t.Errorf("want a heading and 16 requests:\n%s", csv)
	}
}

func TestAnUnfinishedRunDoesNotPassForAWholeOne(t *testing.T) {
	run := rt.Run(t, rt.Trace(16, 1))
	if err := run.WriteOrder(&store.Order{Jobs: []store.OrderedJob{{ID: "job", Loads: []string{"load0", "never"}}}}); err != nil {
		t.Fatal(err)
	}
	inProcess(t, "export", run.Dir).exits(0, "no result for 1 point", "job/never")
	inProcess(t, "export", run.Dir, "--format", "inferencex", "--label", "hw=b200").exits(exitInvalid, "1 missing", `"hw": "b200"`)
}

func TestReportAndExportRefuseBadInputAndLoseNothing(t *testing.T) {
	run := rt.Run(t, rt.Trace(16, 1))
	t.Chdir(folder(t, "rows.json", dashboardRow(4, 0.01, 50, ""), "cut.json", "{\n\"hw\": ", "page.html", "earlier"))
	point := filepath.Join(rt.Read(t, run.Dir).Points[0].Stored.Dir, "point.json")
	before := read(t, "rows.json") + read(t, point)
	for command, phrase := range map[string]string{
		"report":                        "name a run",
		"report absent --out page.html": "absent",
		"report rows.json cut.json --out page.html":     "cut.json:2",
		"report rows.json --history no --out page.html": "no such history",
		"report rows.json --out ./rows.json":            "would be lost",
		"report rows.json --out .":                      "is a folder",
		"export " + run.Dir + " --out " + point:         "would be lost",
		"export rows.json --out page.html":              "names no format",
		"export rows.json --format parqet":              "parquet",
		"export rows.json --requests":                   "only a run directory keeps",
		"export rows.json --requests --format svg":      "not as svg",
		"export rows.json --label hw":                   "KEY=VALUE",
	} {
		inProcess(t, strings.Fields(command)...).exits(exitBadInput, phrase)
	}
	if read(t, "rows.json")+read(t, point) != before || read(t, "page.html") != "earlier" {
		t.Error("a file was changed")
	}
}
