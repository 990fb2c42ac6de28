package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"plateau/internal/gate/summary"
	"plateau/internal/suite"
)

// suiteConfig has seven servers of one node, and two of two.
func suiteConfig() string {
	text := "metadata: {model_name: m}\nhardware: {gpus_per_node: 4}\nserver_configs:\n"
	for i, tp := range []int{4, 4, 4, 4, 4, 4, 2, 8, 8} {
		text += fmt.Sprintf("- {name: s%d, tensor_parallel_size: %d, client_configs: [{name: c2, concurrency: 2, isl: 16, osl: 4}]}\n", i, tp)
	}
	return text
}

func TestSuiteStagesFollowFromTheConfigs(t *testing.T) {
	list := "l0:\n- condition: {wildcards: {gpu: '*gb200*'}, terms: {stage: pre_merge}}\n  tests: [aggr-f-s0]\n" +
		"- condition: {wildcards: {gpu: '*gb200*'}, terms: {stage: post_merge, backend: pytorch}}\n  tests:\n"
	for i := range 9 {
		list += fmt.Sprintf("  - aggr_upload-f-s%d TIMEOUT (30)\n", i)
	}
	t.Chdir(folder(t, "configs/aggregated/f.yaml", suiteConfig(), "db/l0.yml", list, "waives.txt", "aggr_upload-f-s8 SKIP\naggr-gone SKIP"))
	const common = "suite list db --config-dir configs --waives waives.txt"
	var got []string
	for _, s := range decode[struct{ Include []suite.Stage }](t, say(t, common+" --stages").exits(0, "waives.txt:2: stale waive").stdout).Include {
		got = append(got, fmt.Sprint(s.Name, "/", s.Splits, " ", s.Minutes))
		if tests := decode[struct{ Tests []suite.Test }](t, say(t, common+" --json", s.Args...).exits(0).stdout).Tests; len(tests) != len(s.Tests) || tests[0].GPUs != s.GPUs {
			t.Errorf("%v select %+v", s.Args, tests)
		}
	}
	const want = "gb200-4_gpus-1_nodes-pre_merge-1/1 120, gb200-4_gpus-1_nodes-pytorch-post_merge-1/2 120, " +
		"gb200-4_gpus-1_nodes-pytorch-post_merge-2/2 90, gb200-8_gpus-2_nodes-pytorch-post_merge-1/1 30"
	if strings.Join(got, ", ") != want {
		t.Error(got)
	}
}

func TestSuiteRefusesBeforeItStarts(t *testing.T) {
	dir := folder(t, "f.yaml", suiteConfig(), "slip.txt", "aggr-f-s0\naggr-f-s11", "good.txt", "aggr_upload-f-s0\naggr_upload-f-s1", "other.txt", "x.py::y", "h/.keep", "")
	t.Chdir(dir)
	say(t, "suite run slip.txt --engine sim").exits(exitBadInput, "slip.txt:2:", `did you mean "s1"`)
	say(t, "suite list slip.txt --config-dir .").exits(exitBadInput, `did you mean "s1"`)
	say(t, "suite run good.txt").exits(exitBadInput, "can be rehearsed")
	say(t, "suite run good.txt --engine sim --history none").exits(exitBadInput, "no such history")
	say(t, "suite run good.txt --engine sim --history h --durations h --shard 1/2").exits(exitBadInput, "--save-durations")
	say(t, "suite run good.txt --engine sim --shard 3/2").exits(exitBadInput, "I from 1 to N")
	say(t, "suite run good.txt --engine sim --case aggr_upload-f-s7").exits(exitBadInput, "not among")
	say(t, "suite run other.txt --engine sim").exits(exitInvalid, "no cases at all")
	if isFolder(filepath.Join(dir, "runs")) {
		t.Error("something was started")
	}
}

func TestSuiteRunsGatesAndUploads(t *testing.T) {
	const loads = "[{isl: 8, osl: 4, concurrency: 2, rounds: 1}]"
	dir := folder(t, "job.yaml", simSpec("", loads), "stuck.yaml", strings.Replace(simSpec("", "[{isl: 8, osl: 4000, concurrency: 1}]"), "job", "stuck", 1),
		"all.txt", "stuck.yaml TIMEOUT (0.01)\njob.yaml\n./job.yaml\naggr-f-s0 SKIP (later)", "one.txt", "job.yaml", "h/.keep", "")
	run := func(line string) outcome {
		return plateau(t, dir, strings.Fields("suite run --history h --repeats 0 "+line)...)
	}

	tests := decode[struct{ Tests []summary.Test }](t, run("all.txt --upload --commit abc --out first --json").exits(exitFailed, "timed out").stdout).Tests
	if len(tests) != 3 || tests[0].Verdict != summary.Failed || tests[1].Verdict != "new" || tests[2].Verdict != summary.Skipped {
		t.Errorf("%#v", tests)
	}
	if suite := readJUnit(t, dir, "first/junit.xml").Suite; suite.Errors != 1 || suite.Skipped != 1 || !strings.Contains(read(t, dir, "first/job/report.html"), "<html") {
		t.Errorf("%+v", suite)
	}
	plateau(t, dir, "suite", "list", "one.txt", "--durations", "h", "--save-durations", "d.json").exits(0)
	if durations := decode[suite.Durations](t, read(t, dir, "d.json")); durations["job.yaml"] < 1 {
		t.Error(durations)
	}

	stored := len(filesUnder(t, filepath.Join(dir, "h")))
	run("one.txt --upload --stage pre-merge --out second --set workers.server.options.step_ms=600").exits(exitRegression, "step_ms: 60 -> 600")
	plateau(t, dir, "history", "add", "second", "--history", "h").exits(0, "before a merge")
	if len(filesUnder(t, filepath.Join(dir, "h"))) != stored {
		t.Error("unmerged code entered the history")
	}
	run("one.txt --upload --stage pre-merge --merged --threshold off").exits(0)
	if len(filesUnder(t, filepath.Join(dir, "h"))) != stored+1 {
		t.Error("merged code did not enter the history")
	}
}

func TestTheManualsRecipeWorks(t *testing.T) {
	_, text, _ := strings.Cut(read(t, "../../docs/ci.md"), "```yaml\n")
	text, _, _ = strings.Cut(text, "```")
	var workflow struct {
		Env  map[string]string
		Jobs map[string]struct{ Steps []struct{ Run string } }
	}
	if err := yaml.Unmarshal([]byte(text), &workflow); err != nil {
		t.Fatal(err)
	}
	dir := folder(t, "ci/configs/job.yaml", simSpec("", "[{isl: 8, osl: 4, concurrency: 2, rounds: 1}]"), "ci/waives.txt", "", "ci/site.yaml", "gpus_per_node: 4", "h/.keep", "",
		"ci/lists/l0.yml", "l0:\n- condition: {terms: {stage: pre_merge}}\n  tests: [../configs/job.yaml]")
	step := func(job, stage string) {
		start(t, dir, "env", "PATH="+filepath.Dir(plateauBinary(t))+":"+os.Getenv("PATH"), "TESTS="+workflow.Env["TESTS"], "PLATEAU_SITE="+workflow.Env["PLATEAU_SITE"],
			"PLATEAU_HISTORY=h", "WHERE=--upload", "MERGED=true", "GITHUB_SHA=abc", "GITHUB_OUTPUT=output", "GITHUB_STEP_SUMMARY=page.md", "STAGE="+stage,
			"bash", "-ec", workflow.Jobs[job].Steps[1].Run).wait().exits(0)
	}
	step("stages", "")
	step("measure", strings.Join(decode[struct{ Include []suite.Stage }](t, strings.TrimPrefix(read(t, dir, "output"), "matrix=")).Include[0].Args, " "))
	if page := read(t, dir, "page.md"); !strings.Contains(page, "1 new") {
		t.Error(page)
	}
	plateau(t, dir, "history", "list", "--history", "h", "--json").exits(0, `"commit": "abc"`)
}
