package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"plateau/internal/testenv"
)

var (
	shellBlock = regexp.MustCompile("(?s)```sh\n(.*?)```")
	inlineCall = regexp.MustCompile("`(plateau [a-z][^`]*)`")
	pageLink   = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug  = regexp.MustCompile(`[^\w -]`)
)

func manualPages() []string {
	pages, _ := filepath.Glob("../../docs/*.md")
	return append(pages, "../../README.md")
}

// shownCommands are the lines of a script that call plateau.
func shownCommands(script string) []string {
	lines := strings.Split(strings.ReplaceAll(script, "\\\n", " "), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return !slices.Contains(strings.Fields(line), "plateau") })
}

func allCommands(command *cobra.Command) (all []*cobra.Command) {
	for _, child := range command.Commands() {
		if !child.Hidden {
			all = append(all, allCommands(child)...)
		}
	}
	return append(all, command)
}

// checkFlags makes sure that each call of plateau in a line names a command, and only flags that it has.
func checkFlags(t *testing.T, where, line string) {
	words, _ := shellquote.Split(strings.Split(line, " #")[0])
	for i, word := range words {
		if word != "plateau" {
			continue
		}
		call := words[i+1:]
		if end := slices.IndexFunc(call, func(word string) bool { return word == "&&" || word == "|" }); end >= 0 {
			call = call[:end]
		}
		command, rest, err := new(app).rootCommand().Find(call)
		if err != nil {
			t.Errorf("%s: %s: %v", where, line, err)
			continue
		}
		command.InitDefaultHelpFlag()
		command.InitDefaultVersionFlag()
		for _, arg := range rest {
			if name, _, _ := strings.Cut(arg, "="); strings.HasPrefix(name, "--") && command.Flag(name[2:]) == nil {
				t.Errorf("%s: %s: there is no flag %s", where, line, name)
			}
		}
	}
}

func TestEveryHelpHasAnExample(t *testing.T) {
	for _, command := range allCommands(new(app).rootCommand()) {
		inProcess(t, append(strings.Fields(command.CommandPath())[1:], "--help")...).exits(0, "Examples:\n")
		for _, line := range shownCommands(command.Example) {
			checkFlags(t, command.CommandPath(), line)
		}
	}
}

func TestBashCompletes(t *testing.T) {
	for typed, want := range map[string]string{"res": "resume", "run --deta": "--detach", "run --on sl": "slurm", "init wid": "wide-ep", "plan --engine trt": "trtllm", "export --format par": "parquet"} {
		inProcess(t, append([]string{"__completeNoDesc"}, strings.Fields(typed)...)...).exits(0, want+"\n")
	}
	const script = `source "$1"; source <("$0" completion bash)
COMP_WORDS=("$0" res) COMP_CWORD=1 COMP_LINE="$0 res"; COMP_POINT=${#COMP_LINE}; __start_plateau 2>/dev/null; echo "${COMPREPLY[@]}"`
	start(t, "", "bash", "-c", script, plateauBinary(t), testenv.Need(t, "PLATEAU_TEST_COMPLETION")).wait().exits(0, "resume")
}

func TestTheManualNamesOnlyWhatExists(t *testing.T) {
	for _, page := range manualPages() {
		text := read(t, page)
		for _, call := range inlineCall.FindAllStringSubmatch(text, -1) {
			checkFlags(t, page, call[1])
		}
		for _, block := range shellBlock.FindAllStringSubmatch(text, -1) {
			for _, line := range shownCommands(block[1]) {
				checkFlags(t, page, line)
			}
		}
		for _, link := range pageLink.FindAllStringSubmatch(text, -1) {
			target := page
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(page), link[1])
			}
			named := func(h []string) bool {
				return strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == link[2]
			}
			if _, err := os.Stat(target); err != nil || link[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(read(t, target), -1), named) {
				t.Errorf("%s: the link %s leads nowhere", page, link[0])
			}
		}
	}
}

// readersFolder has small stand-ins for the files that the manual takes its reader to have.
func readersFolder(t *testing.T) *login {
	const sweep = "sweep: [{n: [1, 2]}]\n"
	return logIn(t, "wide-ep.yaml", sweep+simSpec("", twoLoads), "site.yaml", "partition: batch\n", "small.yaml", simSpec("", twoLoads),
		"gated.yaml", gatedSpec, "case.yaml", scoredConfig, "logs/case/concurrency_256/gen_only_0.txt", stepLog('C', 300, 8, 20),
		"nightly/all.json", nights(1, 20, 1000), "tonight.json", clientResult(21, 1000, ""))
}

func TestTheManualsCommandsRun(t *testing.T) {
	corpus := testenv.Corpus(t, "")
	// What the reader has done before, or stands in for it.
	before := map[string]string{
		"bench.md":    "exec plateau sim --port 8000 --step-ms 20 --max-batch-size 64 --max-num-tokens 65536 --prefill-token-ms 0 & trap \"kill $!\" EXIT; until (: </dev/tcp/127.0.0.1/8000) 2>/dev/null; do sleep 0.1; done",
		"gen-only.md": `cp "$CORPUS"/gen-only/configs/* . && plateau run gated.yaml --engine sim --job job-isl1024_osl200_con32 --out runs/first`,
		"inferencex.md": `mkdir -p .github/configs && cp "$CORPUS"/inferencex/*.yaml .github/configs
plateau matrix test-config --config-files .github/configs/nvidia-master.yaml --config-keys dsv4-fp4-gb300-trt-offline |
  sed -n 's/.*CONFIG_FILE=\([^"]*\)\/.*/\1/p' | { read -r configs; mkdir -p "$configs"; cp "$CORPUS"/gen-only/configs/* "$configs"; }`,
		"report.md": `cp "$CORPUS"/gen-only/logs/tep/expected-agg.json inferencex-rows.json && plateau run small.yaml --out runs/sweep
for run in before after tonight; do cp -r runs/sweep runs/$run; done; mkdir perf-history`,
		"a2a.md": "plateau a2a --ep_size 2 -b 1 -e 256 -f 4 --perfect_router --output_file old.json",
	}
	needsGPUs := regexp.MustCompile(`CUDA_ONE_SIDED|--gpus-per-node`)
	for _, page := range manualPages() {
		var lines []string
		for _, block := range shellBlock.FindAllStringSubmatch(read(t, page), -1) {
			lines = append(lines, slices.DeleteFunc(shownCommands(block[1]), needsGPUs.MatchString)...)
		}
		if len(lines) == 0 {
			continue
		}
		t.Run(filepath.Base(page), func(t *testing.T) {
			l := readersFolder(t)
			rankBinary(t)
			// A status of 3 to 5 is a verdict on what was measured, which depends on the machine.
			script := slices.Concat([]string{`set -ex; PATH=$0:$PATH CORPUS=$1; plateau() { command plateau "$@" || [[ $? == [345] ]]; }`, before[filepath.Base(page)]}, lines)
			l.do("bash", "-c", strings.ReplaceAll(strings.Join(script, "\n"), " && plateau", "\nplateau"), filepath.Dir(plateauBinary(t)), corpus).exits(0)
		})
	}
}
