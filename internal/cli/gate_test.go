package cli

import (
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"plateau/internal/gate"
)

// clientResult is a benchmark_serving file of some day.
func clientResult(day int, throughput float64, more string) string {
	return fmt.Sprintf(`{"date": %q, "backend": "vllm", "model_id": "m", "num_prompts": 100, "completed": 100, "max_concurrency": 8,
"total_input_tokens": 102400, "total_output_tokens": %d, "output_throughput": %g, "mean_tpot_ms": %g%s}`+"\n",
		time.Date(2026, 1, day, 3, 0, 0, 0, time.UTC).Format("20060102-150405"), 22150+240*(day%2), throughput, 8000/throughput, more)
}

func nights(from, to int, throughput float64) (text string) {
	for day := from; day <= to; day++ {
		text += clientResult(day, throughput+float64(day*7%11-5), fmt.Sprintf(`, "commit": "c%d"`, day))
	}
	return text
}

// withHistory moves to a folder of files, whose h has 20 nights at about 1000.
func withHistory(t *testing.T, files ...string) {
	t.Chdir(folder(t, append(files, "past.jsonl", nights(1, 20, 1000))...))
	say(t, "history add past.jsonl --history h").exits(0, "Added 20 points")
}

func say(t *testing.T, line string, more ...string) outcome {
	return inProcess(t, append(strings.Fields(line), more...)...)
}

func TestGateExitStatuses(t *testing.T) {
	withHistory(t, "same.json", clientResult(30, 1001, ""), "slow.json", clientResult(31, 900, ""), "failed.json", clientResult(32, 1000, `, "failed": 1`),
		"h200.json", clientResult(33, 500, `, "gpu": "H200"`), "none.json", `{"format": 1, "points": []}`)
	say(t, "gate same.json --history h").exits(0, "pass", "95% interval", "noise")
	say(t, "gate slow.json --history h").exits(exitRegression, "-10.0%")
	say(t, "gate slow.json --history h --threshold 15%").exits(0)
	say(t, "gate slow.json --history h --threshold 15% --threshold mean_tpot_ms=5%").exits(exitRegression, "mean_tpot_ms")
	say(t, "gate same.json --history h --threshold nobody:*=1%").exits(0, "applies to none")
	say(t, "gate slow.json --history h --rule perf-sanity").exits(exitRegression)
	say(t, "gate failed.json --history h").exits(exitInvalid, "1 of 100 requests failed")
	say(t, "gate none.json --history h").exits(exitInvalid, "no cases at all")
	say(t, "gate h200.json --history h").exits(0, "new", "not comparable")
	say(t, "gate h200.json --history h --require-baseline").exits(exitInvalid)
	say(t, "gate same.json --history h --expect other").exits(exitInvalid, "absent")
	say(t, "gate same.json --history elsewhere").exits(exitBadInput, "elsewhere: there is no such history")
	say(t, "gate same.json").exits(exitBadInput, "--history")
	say(t, "history add failed.json --history h").exits(exitInvalid, "Added 0 points")
	say(t, "history add same.json --history short").exits(0)
	say(t, "gate slow.json --history short").exits(exitInconclusive)
	say(t, "history ad same.json --history h").exits(exitBadInput, "add")

	cases := decode[struct{ Cases []gate.Case }](t, say(t, "gate slow.json --history h --json").stdout).Cases
	if len(cases) != 1 || cases[0].Verdict != gate.Regression || cases[0].Metrics[0].BaselineRuns != 20 {
		t.Errorf("%#v", cases)
	}
	damaged := filepath.Join("h", filesUnder(t, "h")[0])
	if err := os.Truncate(damaged, 300); err != nil {
		t.Fatal(err)
	}
	say(t, "gate same.json --history h").exits(exitBadInput, damaged, "corrupt")
}

func TestHistoryFromRegressionToAcceptance(t *testing.T) {
	withHistory(t, "sunk.jsonl", nights(21, 90, 880), "next.json", clientResult(91, 880, ""))
	say(t, "history add past.jsonl --history h").exits(0, "Added 0 points")
	say(t, "history add sunk.jsonl --history h").exits(0)
	say(t, "gate next.json --history h").exits(exitRegression, "commit c21", "history accept")
	say(t, "history list --history h").exits(0, "changed by -12.0%", "commit c21", "regressed")
	say(t, "history list m-vlm --history h").exits(exitBadInput, `did you mean "m-vllm"`)
	say(t, "history accept --history h").exits(exitBadInput, "--reason")
	say(t, "history accept --history h --reason", "an exact softmax").exits(0, "70 runs")
	say(t, "gate next.json --history h").exits(0)
	say(t, "history list --history h").exits(0, "an exact softmax")
}

type junitFile struct {
	Suite struct {
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Skipped  int `xml:"skipped,attr"`
		Cases    []struct {
			Name string `xml:"name,attr"`
		} `xml:"testcase"`
	} `xml:"testsuite"`
}

func readJUnit(t *testing.T, path ...string) (file junitFile) {
	if err := xml.Unmarshal([]byte(read(t, path...)), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestANameStaysTextInJUnitAndMarkdown(t *testing.T) {
	withHistory(t, "odd.json", clientResult(30, 900, `, "label": "<b>|[x]&"`), "slow.json", clientResult(31, 900, ""))
	say(t, "gate odd.json slow.json --history h --junit ci/j.xml --markdown ci/s.md").exits(exitRegression)
	if suite := readJUnit(t, "ci/j.xml").Suite; suite.Failures != 1 || !strings.Contains(suite.Cases[0].Name, "<b>|[x]&") {
		t.Errorf("%+v", suite)
	}
	if text := read(t, "ci/s.md"); !strings.Contains(text, `\<b\>\|\[x\]\&`) || !strings.Contains(text, "1 regression, 1 new") {
		t.Error(text)
	}
}

func TestCompareCommand(t *testing.T) {
	t.Chdir(folder(t, "a/1.jsonl", nights(1, 4, 1000), "b/1.jsonl", nights(6, 9, 900), "one.json", clientResult(1, 1000, ""), "h200.json", clientResult(1, 1000, `, "gpu": "H200"`)))
	say(t, "compare a b").exits(exitRegression, "4 runs in A, 4 in B", "worse")
	say(t, "compare b a").exits(0, "better")
	say(t, "compare a one.json").exits(0, "too few runs to tell")
	say(t, "compare a h200.json").exits(exitBadInput, "hardware: unset -> h200")
}

func TestAKilledWriterLeavesTheHistoryWhole(t *testing.T) {
	const points = 1500
	dir := folder(t, "many.jsonl", nights(1, points, 1000))
	for attempt := range 6 {
		history := filepath.Join(dir, fmt.Sprint("h", attempt))
		writer := start(t, dir, plateauBinary(t), "history", "add", "many.jsonl", "--history", history)
		// The folder appears just before the file is written.
		for deadline := time.Now().Add(time.Minute); !isFolder(history) && time.Now().Before(deadline); {
			time.Sleep(50 * time.Microsecond)
		}
		time.Sleep(time.Duration(attempt*attempt) * 200 * time.Microsecond)
		_ = writer.Process.Kill() // it may have ended
		writer.wait()
		added := decode[struct{ Added, Known int }](t, plateau(t, dir, "history", "add", "many.jsonl", "--history", history, "--json").exits(0).stdout)
		if added.Added+added.Known != points || added.Added*added.Known != 0 {
			t.Errorf("%+v", added)
		}
	}
}
