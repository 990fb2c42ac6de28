package moecomm

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"plateau/internal/a2a"
	"plateau/internal/result"
	"plateau/internal/suggest"
)

// AllBackends names every backend of plateau's own that can run.
const AllBackends = "ALL"

const (
	defaultRanks = 8
	defaultStep  = 128
)

var profiles = map[string]result.Shape{
	"deepseek_v3": {Hidden: 7168, TopK: 8, Experts: 256, Quant: "FP8_BLOCK_SCALES"},
	"gpt_oss":     {Hidden: 2880, TopK: 4, Experts: 128, Quant: "W4A8_MXFP4_MXFP8"},
}

// The two names that revisions of the script have for one flag.
const (
	fp8Flag      = "use_low_precision_moe_combine"
	newerFP8Flag = "use_low_precision_combine"
)

// ownFlags change what is measured in ways that the script does not have.
var ownFlags = []string{"distinct_experts", "skew", "uneven", "empty_ranks", "num_slots", "virtual_ranks"}

// Flags are the script's, and plateau's own that say what to measure.
type Flags struct {
	IterStats  bool
	OutputFile string

	set               *pflag.FlagSet
	s                 a2a.Settings
	first, last, step int
	factor            float64
	verify            bool
}

// NewFlags declares them. A dash in a name is as good as an underscore.
func NewFlags(set *pflag.FlagSet) *Flags {
	f := &Flags{set: set}
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name = strings.ReplaceAll(name, "-", "_"); name == newerFP8Flag {
			name = fp8Flag
		}
		return pflag.NormalizedName(name)
	})
	set.SortFlags = false
	s, r := &f.s, &f.s.Routing
	set.IntVar(&s.Ranks, "ep_size", defaultRanks, "ranks; under srun or mpirun, their number")
	set.StringSliceVar(&s.Backends, "backend", nil, "backends to run, or ALL (default: the GPU ones if there is a GPU, else SHM_ONE_SIDED, or TCP across nodes)")
	set.StringVar(&s.Profile, "profile", "deepseek_v3", "the model whose shape to take: deepseek_v3 or gpt_oss")
	set.IntVar(&s.Hidden, "hidden_size", 0, "values in a token (default: the profile's)")
	set.IntVar(&s.TopK, "top_k", 0, "experts for each token (default: the profile's)")
	set.IntVar(&s.Experts, "num_experts", 0, "experts over all ranks (default: the profile's)")
	set.StringVar(&s.Quant, "quant", "", "the quantisation recipe, which sets the size of a dispatched row (default: the profile's)")
	set.IntVarP(&f.first, "minbatch", "b", 640, "the first number of tokens per rank")
	set.IntVarP(&f.last, "maxbatch", "e", 0, "the most tokens per rank; either of the two alone is one size")
	set.IntVarP(&f.step, "stepbatch", "i", defaultStep, "what to add from one size to the next")
	set.Float64VarP(&f.factor, "stepfactor", "f", 0, "what to multiply by instead")
	set.IntVar(&s.Iters, "iters", 200, "timed rounds at each size")
	set.IntVar(&s.Warmup, "warmup", 20, "untimed rounds right before them")
	set.IntVar(&s.Capacity, "max_num_tokens_per_rank", 0, "tokens that the workspace holds (default: the largest size)")
	set.Int64Var(&s.Seed, "random_seed", 1234, "rank r makes its inputs from this plus r")

	set.BoolVar(&r.Perfect, "perfect_router", false, "route by a fixed schedule that loads all ranks alike")
	set.BoolVar(&r.Distinct, "distinct_experts", false, "never choose an expert twice for one token")
	set.Float64Var(&r.Skew, "skew", 0, "make some experts popular: the exponent of a Zipf law, up to 4")
	set.Float64Var(&r.Uneven, "uneven", 0, "let each rank but the first lack up to this share of its tokens")
	set.IntVar(&r.EmptyRanks, "empty_ranks", 0, "give the last ranks no tokens")
	set.IntVar(&r.Slots, "num_slots", 0, "EPLB slots over all ranks; the spare ones copy the most popular experts")

	set.BoolVar(&s.FP8Combine, fp8Flag, false, "send the experts' output back as FP8 (also --"+newerFP8Flag+")")
	set.BoolVar(&s.CopyOutput, "copy_expert_output", false, "time a copy of the experts' output into the workspace, as the script does")
	set.BoolVar(&s.Eager, "no_cuda_graph", false, "launch each kernel from the host")
	set.BoolVar(&s.PDL, "pdl", false, "use programmatic dependent launch")
	set.BoolVar(&s.Virtual, "virtual_ranks", false, "put all ranks on one GPU, which measures its memory and no link")
	set.BoolVar(&f.verify, "verify", false, "for the script; plateau's own backends are always verified")

	set.BoolVar(&s.Breakdown, "kernel_breakdown", false, "also time each kernel, on each rank")
	set.BoolVar(&f.IterStats, "iter_stats", false, "put five statistics in the report in place of each mean")
	set.StringVar(&f.OutputFile, "output_file", "", "write the script's JSON report here, after each size")
	return f
}

// Settings checks the flags. launched is the number of ranks that a launcher has started, or zero.
// Backends are left as they were named, which may be none, or AllBackends.
func (f *Flags) Settings(launched int) (*a2a.Settings, error) {
	s := f.s
	s.Profile = strings.ToLower(s.Profile)
	profile, known := profiles[s.Profile]
	if !known {
		return nil, fmt.Errorf("--profile: there is no %q: %s", f.s.Profile, suggest.Hint(s.Profile, slices.Sorted(maps.Keys(profiles))))
	}
	s.Hidden, s.TopK, s.Experts = cmp.Or(s.Hidden, profile.Hidden), cmp.Or(s.TopK, profile.TopK), cmp.Or(s.Experts, profile.Experts)
	s.Quant = cmp.Or(strings.ToUpper(s.Quant), profile.Quant)
	if launched > 0 && f.set.Changed("ep_size") && s.Ranks != launched {
		return nil, fmt.Errorf("--ep_size is %d, and the launcher started %d ranks", s.Ranks, launched)
	}
	s.Ranks = cmp.Or(launched, s.Ranks)
	var err error
	if s.Sizes, err = f.sizes(); err != nil {
		return nil, err
	}
	s.Capacity = cmp.Or(s.Capacity, slices.Max(s.Sizes))
	return &s, errors.Join(f.readBackends(&s), s.Check())
}

func (f *Flags) readBackends(s *a2a.Settings) error {
	choices := []string{AllBackends}
	for _, b := range a2a.Backends {
		choices = append(choices, b.Name)
	}
	s.Backends = nil
	for _, typed := range f.s.Backends {
		name := strings.ToUpper(strings.TrimSpace(typed))
		if !slices.Contains(choices, name) {
			return fmt.Errorf("--backend: there is no %q: %s", typed, suggest.Hint(name, choices))
		}
		if own := slices.IndexFunc(ownFlags, f.set.Changed); own >= 0 && a2a.BackendNamed(name).Script {
			return fmt.Errorf("%s runs in bench_moe_comm.py, which has no --%s", name, ownFlags[own])
		}
		if !slices.Contains(s.Backends, name) {
			s.Backends = append(s.Backends, name)
		}
	}
	onlyScript := len(s.Backends) > 0 && !slices.ContainsFunc(s.Backends, func(name string) bool { return !a2a.BackendNamed(name).Script })
	if _, known := a2a.Recipes[s.Quant]; !known && !onlyScript {
		return fmt.Errorf("--quant: no MoE layer dispatches under %q: %s", s.Quant, suggest.Hint(s.Quant, slices.Sorted(maps.Keys(a2a.Recipes))))
	}
	return nil
}

// bounds makes one size of either flag alone, as the script's help promises.
func (f *Flags) bounds() (first, last int) {
	switch {
	case !f.set.Changed("maxbatch"):
		return f.first, f.first
	case !f.set.Changed("minbatch"):
		return f.last, f.last
	}
	return f.first, f.last
}

func (f *Flags) sizes() (sizes []int, err error) {
	first, last := f.bounds()
	multiplies := f.set.Changed("stepfactor")
	switch {
	case first <= 0 || last > a2a.MaxTokens:
		return nil, fmt.Errorf("--minbatch and --maxbatch must be from 1 to %d", a2a.MaxTokens)
	case last < first:
		return nil, fmt.Errorf("--maxbatch (%d) is less than --minbatch (%d)", last, first)
	case multiplies && f.set.Changed("stepbatch"):
		return nil, errors.New("give --stepbatch or --stepfactor, not both")
	case multiplies && !(f.factor > 1):
		return nil, fmt.Errorf("--stepfactor is %v, and must be more than 1", f.factor)
	case f.step < 0:
		return nil, fmt.Errorf("--stepbatch is %d, and must not be negative", f.step)
	}
	const mostSteps = 1 << 22 // a factor barely above 1 repeats each size many times
	for size, steps := float64(first), 0; size < float64(last+1); steps++ {
		if len(sizes) == 0 || int(size) != sizes[len(sizes)-1] {
			sizes = append(sizes, int(size))
		}
		if len(sizes) > a2a.MaxSizes || steps > mostSteps {
			return nil, fmt.Errorf("the sweep takes too many steps: the limit is %d sizes", a2a.MaxSizes)
		}
		if multiplies {
			size *= f.factor
		} else {
			size += float64(cmp.Or(f.step, defaultStep))
		}
	}
	return sizes, nil
}
