package moecomm

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"

	"plateau/internal/a2a"
	"plateau/internal/result"
)

func parse(line string, launched int) (*Flags, *a2a.Settings, error) {
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	flags := NewFlags(set)
	if err := set.Parse(strings.Fields(line)); err != nil {
		return nil, nil, err
	}
	s, err := flags.Settings(launched)
	return flags, s, err
}

func TestSweeps(t *testing.T) {
	for line, want := range map[string][]int{
		"": {640}, "-e 128": {128}, "-b 7": {7}, "-b 1 -e 300": {1, 129, 257}, "-b 1 -e 300 -i 0": {1, 129, 257},
		"-b 2 -e 6 -i 2": {2, 4, 6}, "-b 1 -e 20 -f 1.5": {1, 2, 3, 5, 7, 11, 17}, "-b 1 -e 4 -f inf": {1},
	} {
		if _, s, err := parse(line, 0); err != nil || !slices.Equal(s.Sizes, want) || s.Capacity != slices.Max(want) {
			t.Errorf("%q gives %+v (%v), want %v", line, s, err, want)
		}
	}
}

func TestEachFlagOverridesItsProfileAlone(t *testing.T) {
	_, s, err := parse("--profile GPT_OSS --top-k 2 --hidden_size 0 --backend tcp,Tcp --use_low_precision_combine", 4)
	want := result.Shape{Profile: "gpt_oss", Ranks: 4, Hidden: 2880, TopK: 2, Experts: 128, Quant: "W4A8_MXFP4_MXFP8"}
	if err != nil || s.Shape != want || !s.FP8Combine || !slices.Equal(s.Backends, []string{a2a.TCP}) {
		t.Errorf("%+v (%v)", s, err)
	}
}

func TestImpossibleFlagsAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"-b 0": "--minbatch", "-b 9 -e 8": "less than", "-e 9 -f 1": "more than 1", "-f nan": "more than 1", "-i -1": "negative", "-i 1 -f 2": "not both",
		"-b 1 -e 9999 -i 1": "limit is 4096 sizes", "-b 1 -e 9 -f 1.00000000001": "too many steps", "-b 99999999999": "from 1 to",
		"--ep_size 3": "divisible", "--ep_size 0": "--ep_size is 0", "--top_k 9 --num_experts 8": "only 8 experts", "--hidden_size -1": "--hidden_size",
		"--max_num_tokens_per_rank 639": "from 640", "--iters 0": "--iters", "--num_slots 8": "--num_slots", "--num_slots 260": "divisible",
		"--empty_ranks 8": "--empty_ranks", "--skew nan": "--skew", "--uneven 2": "--uneven", "--perfect_router --skew 1": "fixed schedule",
		"--profile deepseek": "deepseek_v3", "--quant nvfp5": "NVFP4", "--backend mpj": "MPI", "--backend deepep --skew 1": "has no --skew",
	} {
		if _, _, err := parse(line, 0); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q gives %v, want %q", line, err, want)
		}
	}
	if _, _, err := parse("--ep_size 2", 4); !strings.Contains(fmt.Sprint(err), "started 4 ranks") {
		t.Error(err)
	}
}

func TestTheScriptGetsTheFlagsOfItsRevision(t *testing.T) {
	flags, s, err := parse("-e 16 --ep_size 2 --quant nvfp4 --iters 5 --pdl --use_low_precision_combine", 0)
	if err != nil {
		t.Fatal(err)
	}
	const common = "--backend DEEPEP --ep_size 2 --profile deepseek_v3 --minbatch 16 --maxbatch 16 --output_file f --quant NVFP4 --iters 5 --iter_stats --pdl --"
	for _, name := range []string{fp8Flag, newerFP8Flag} {
		if got := strings.Join(flags.ScriptArgs(s, []byte(`add_argument("--`+name), "DEEPEP", "f"), " "); got != common+name {
			t.Error(got)
		}
	}
}

const theirs = `{"benchmark_metadata": {"bench": "bench_moe_comm", "profile": "gpt_oss", "backend": null, "ep_size": 2, "hidden_size": 2880,
  "top_k": 4, "quant_algo": "NVFP4", "perfect_router": true, "num_experts_total": 128, "cuda_graph": false},
 "results": [
  {"backend": "DEEPEP", "local_batch_size": 4,
   "dispatch_us": {"rank0": 10, "rank1": 12}, "combine_us": {"rank0": 25, "rank1": {"mean": 20, "median": 19, "stdev": 1, "min": 18, "max": 22}},
   "dispatch_kernels": [{"name": "k", "count": 9, "per_rank": {"rank0": 8, "rank1": 0.0}}], "combine_kernels": [], "other_kernels": []}]}`

func TestTheScriptsReportBecomesPoints(t *testing.T) {
	points, err := Read([]byte(theirs))
	if err != nil || !Recognizes([]byte(theirs)) {
		t.Fatal(err)
	}
	p := points[0]
	if diff := cmp.Diff(result.Metrics{"dispatch_us": 12, "combine_us": 25, "round_trip_us": 35}, p.Metrics); diff != "" {
		t.Error(diff)
	}
	if got := fmt.Sprintln(p.Job, p.Load, p.Basis, p.Verdict.Valid, p.Exchange.Verified, p.Verdict.Warnings[0].Code); got != "deepep-ep2-h2880-k4-e128-nvfp4 t4 [eager "+result.BasisPerfectRouting+"] true false unverified\n" {
		t.Error(got)
	}
	if points, err := Read([]byte(strings.Replace(theirs, "25", "0", 1))); err != nil || points[0].Verdict.Valid {
		t.Errorf("a time of zero is valid (%v)", err)
	}
}

func TestABadReportIsRefusedWithItsLine(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{
		{`"rank1": 12`, `"rank2": 12`, "line 4 of the report: rank1 is missing"},
		{`"rank1": 12`, `"rank1": -1`, "rank1: want a mean"},
		{`, "rank1": 12`, ``, "dispatch_us has 1 ranks"},
		{`"local_batch_size": 4`, `"local_batch_size": 0`, "positive local_batch_size"},
		{`"count": 9,`, `"count": 9,,`, "line 6"},
		{`"results"`, `"other"`, "no list of results"},
	} {
		if _, err := Points("f.json", []byte(strings.Replace(theirs, c.from, c.to, 1))); !strings.Contains(fmt.Sprint(err), c.want) || !strings.HasPrefix(err.Error(), "f.json") {
			t.Errorf("%s gives %v, want %q", c.to, err, c.want)
		}
	}
}

func TestRanksAreWrittenInNumericOrder(t *testing.T) {
	if text, err := json.Marshal(make(perRank, 11)); err != nil || !strings.HasSuffix(string(text), `"rank9":0,"rank10":0}`) {
		t.Errorf("%s (%v)", text, err)
	}
}

// Whatever is read can be written, and reads back the same.
func FuzzRead(f *testing.F) {
	f.Add([]byte(theirs))
	f.Add([]byte(`[{"backend": "X", "local_batch_size": 1, "dispatch_us": {"rank0": 1}, "combine_us": {"rank0": 2}}]`))
	f.Fuzz(func(t *testing.T, data []byte) {
		points, err := Read(data)
		if err != nil {
			return
		}
		report := NewReport(Metadata{}, nil)
		for _, p := range points {
			report.Add(p, true)
		}
		text, err := json.Marshal(report)
		if err != nil {
			t.Fatal(err)
		}
		again, err := Read(text)
		if err != nil || len(again) != len(points) {
			t.Fatalf("%v in %s", err, text)
		}
		for i, p := range points {
			if diff := cmp.Diff(p.Metrics, again[i].Metrics); diff != "" || p.Job != again[i].Job {
				t.Errorf("%s became %s\n%s", p.Job, again[i].Job, diff)
			}
		}
	})
}
