package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"plateau/internal/result"
	"plateau/internal/testenv"
)

func awaitResult(t *testing.T, dir, load string) {
	eventually(t, load+" is stored", func() bool {
		results, _ := os.ReadFile(filepath.Join(dir, "out/results.json"))
		return strings.Contains(string(results), load)
	})
}

func TestALocalRunIsCancelledKilledAndResumed(t *testing.T) {
	t.Parallel()
	// Until the file fault is emptied, the second load never ends.
	spec := strings.Replace(faultSpec, "stall: 3s", "stall: 1h", 1) + "api_key: s3cr3t-key\n"
	for _, end := range []string{"cancel", "kill"} {
		dir := folder(t, "spec.yaml", spec, "fault", "--stall-after=6")
		process := start(t, dir, plateauBinary(t), "run", "spec.yaml", "--out", "out")
		awaitResult(t, dir, "first")
		plateau(t, dir, "status", "out").exits(0, "measuring", "1/2")
		plateau(t, dir, "resume", "out").exits(exitBadInput, "in use by another plateau")
		if end == "cancel" {
			plateau(t, dir, "cancel", "out").exits(0, "cancelled")
			process.wait().exits(exitInvalid)
		} else {
			_ = process.Process.Kill()
			process.wait()
			plateau(t, dir, "status", "out").exits(exitFailed, "plateau itself was killed")
		}
		l := &login{tb: t, dir: dir}
		l.write("fault", "")

		l.rename("spec.yaml", "moved.yaml")
		plateau(t, dir, "resume", "out").exits(exitBadInput, "stores no secrets", "API_KEY")
		if end == "cancel" {
			l.rename("moved.yaml", "spec.yaml")
			plateau(t, t.TempDir(), "resume", filepath.Join(dir, "out")).exits(0, "[1/1] second")
		} else {
			start(t, dir, "env", "API_KEY=s3cr3t-key", plateauBinary(t), "resume", "out").wait().exits(0, "[1/1] second")
		}
		l.wantValid("first", "second")
		plateau(t, dir, "resume", "out").exits(0, "Every point is there")
	}
	inProcess(t, "status", t.TempDir()).exits(exitBadInput, "is not a run directory")
}

func TestOneBadLoadDoesNotCostTheOthers(t *testing.T) {
	t.Parallel()
	o, dir := runSpec(t, simSpec("",
		"[{name: a, isl: 8, osl: 2, concurrency: 1, rounds: 1}, {name: lost, endpoint: /v1/nothing, isl: 8, osl: 2, concurrency: 1, rounds: 1}, {name: b, isl: 8, osl: 2, concurrency: 1, rounds: 1}]"))
	o.exits(exitInvalid, "404")
	(&login{tb: t, dir: dir}).wantValid("a", "b")
}

func TestLMEvalScoresAreStoredAndJudged(t *testing.T) {
	t.Parallel()
	dir := folder(t, "rows.jsonl", strings.Repeat(`{"question": "One and one?", "answer": "two"}`+"\n", 4))
	l := &login{tb: t, dir: dir}
	l.write("task.yaml", `
task: sums
dataset_path: json
dataset_kwargs: {data_files: {test: ROWS}}
test_split: test
output_type: generate_until
doc_to_text: "{{question}}"
doc_to_target: "{{answer}}"
generation_kwargs: {max_gen_toks: 2, until: ["\n"]}
metric_list: [{metric: exact_match, aggregation: mean, higher_is_better: true}]
`)
	l.write("spec.yaml", simSpec("", "[{isl: 8, osl: 2, concurrency: 1, rounds: 1}, {name: no, unsent: true, isl: 8, osl: 2, concurrency: 1}]")+fmt.Sprintf(`accuracy:
  - {task: sums, task_file: task.yaml, command: [%q], minimum: 0.5, model_args: "tokenized_requests=false,tokenizer_backend=none", env: {ROWS: %[2]s/rows.jsonl, HF_HOME: %[2]s/hf}}
`, testenv.Need(t, "PLATEAU_TEST_LM_EVAL"), dir))
	points := plateau(t, dir, "run", "spec.yaml", "--json").exits(exitInvalid).points()
	if len(points) != 2 || points[1].Kind != result.KindAccuracy {
		t.Fatalf("%+v", points)
	}
	wantMetrics(t, points[1], result.Metrics{"accuracy": 0, "accuracy_exact_match": 0}) // the simulator cannot add
	wantFinding(t, points[1].Verdict.Reasons, "accuracy_below_minimum", "the minimum is 0.5")
}
