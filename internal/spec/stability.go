package spec

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/search"
	"plateau/internal/workload"
	"plateau/internal/yamlfile"
)

const (
	// DefaultMaxConcurrency bounds a search that names no bound.
	DefaultMaxConcurrency      = 4096
	minPrecision, maxPrecision = 0.0001, 0.2
	// autoMark stands for the word auto in a list, until Check has read it.
	autoMark = math.MinInt
)

// Stopping has the keys of a load that runs until it is stable.
type Stopping struct {
	// UntilStable is settled by Check: it is set for a load that names no count and needs none.
	UntilStable bool
	Precision   Share             `yaml:"precision"`
	TimeLimit   yamlfile.Duration `yaml:"time_limit"`
}

// Searching has the keys of a load whose points are searched for.
type Searching struct {
	SLO            map[string]float64 `yaml:"slo"`
	MaxConcurrency int                `yaml:"max_concurrency"`
	// Search is settled by Check, which leaves the most that may be tried in the load's lists.
	Search *search.Terms
}

// Concurrencies is a list that may also be the word auto.
type Concurrencies []int

// Rates is a list that may also be the word auto.
type Rates []float64

// SetAuto asks for a search.
func (c *Concurrencies) SetAuto() { *c = Concurrencies{autoMark} }

// SetAuto asks for a search.
func (r *Rates) SetAuto() { *r = Rates{autoMark} }

// Share is a part of a whole, written as 0.01 or as 1%.
type Share float64

// UnmarshalText parses a precision.
func (s *Share) UnmarshalText(text []byte) error {
	number, percent := strings.CutSuffix(strings.TrimSpace(string(text)), "%")
	share, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		share /= 100
	}
	if inside := share >= minPrecision && share <= maxPrecision; err != nil || !inside {
		return fmt.Errorf("want a share from %g%% to %g%%, such as 1%% or 0.01, found %.60q", 100*minPrecision, 100*maxPrecision, text)
	}
	*s = Share(share)
	return nil
}

// Set parses a flag's value.
func (s *Share) Set(text string) error { return s.UnmarshalText([]byte(text)) }

func (s Share) String() string { return fmt.Sprint(float64(s)) }

// Type names the value in a command's help.
func (*Share) Type() string { return "share" }

// NeedsCount says why a load cannot run until it is stable, and is empty if it can.
func (l *Load) NeedsCount() string {
	switch {
	case l.Gated():
		return "a gen-only load is one batch, timed by the workers' logs"
	case l.Dataset == workload.Mooncake:
		return "a trace is replayed as it was recorded"
	case l.FinalRate != 0:
		return "a ramp has no steady state"
	case len(l.Concurrency) == 0 && (len(l.Rate) == 0 || slices.ContainsFunc(l.Rate, unpaced)):
		return "a load with no concurrency and no rate is sent all at once"
	}
	return ""
}

func unpaced(rate float64) bool { return math.IsInf(rate, 1) }

func (l *Load) checkStopping(faults Faults) {
	why := l.NeedsCount()
	l.UntilStable = l.UntilStable || why == "" && l.NumPrompts == 0 && l.Rounds == 0
	for key, given := range map[any]bool{&l.Precision: l.Precision != 0, &l.TimeLimit: l.TimeLimit != 0} {
		if given && why != "" {
			faults.Fault(key, "is for a load that runs until it is stable, but %s", why)
		}
	}
}

func (l *Load) checkSearch(faults Faults) {
	autoConcurrency, autoRate := slices.Contains(l.Concurrency, autoMark), slices.Contains(l.Rate, autoMark)
	Within(faults, &l.MaxConcurrency, 0, MaxConcurrency)
	if !autoConcurrency && !autoRate && len(l.SLO) == 0 {
		if l.MaxConcurrency != 0 {
			faults.Fault(&l.MaxConcurrency, "bounds a search, but there is no concurrency: auto and no slo; concurrency is the number of requests in flight")
		}
		return
	}
	l.checkSLO(faults)
	l.Search = &search.Terms{Of: search.Concurrency, SLO: l.SLO}
	switch paced := len(l.Rate) > 0 && !slices.ContainsFunc(l.Rate, unpaced); {
	case autoRate && len(l.SLO) == 0:
		faults.Fault(&l.Rate, "auto needs limits to search for, such as slo: {p99_ttft_ms: 500}")
	case paced && (autoConcurrency || len(l.Concurrency) > 1), !paced && len(l.Rate) > 1:
		faults.Fault(&l.Rate, "a search varies the concurrency or the rate, not both")
	case paced:
		l.Search.Of = search.Rate
	}
	switch {
	case autoConcurrency, len(l.Concurrency) == 0:
		l.Concurrency = Concurrencies{min(max(cmp.Or(l.MaxConcurrency, DefaultMaxConcurrency), 1), MaxConcurrency)}
	case l.MaxConcurrency != 0:
		faults.Fault(&l.MaxConcurrency, "and concurrency both bound the search: keep one")
	default:
		l.MaxConcurrency = slices.Max(l.Concurrency)
	}
	switch {
	case autoRate:
		l.Rate = Rates{maxRate}
	case l.Search.Of == search.Rate:
		l.Search.Least, l.Search.Most = bounds(l.Rate)
	default:
		l.Search.Least, l.Search.Most = bounds(l.Concurrency)
	}
	if why := l.NeedsCount(); why != "" {
		faults.Fault(&l.Concurrency, "cannot be searched for: %s", why)
	}
	if l.Search.Of == search.Rate && l.Rounds > 0 {
		faults.Fault(&l.Rounds, "needs a concurrency to multiply, and this search is for a rate; give num_prompts, or neither")
	}
}

// bounds takes a single value for the most.
func bounds[T int | float64](values []T) (least, most float64) {
	if len(values) > 1 {
		least = float64(slices.Min(values))
	}
	return least, float64(slices.Max(values))
}

var limitName = regexp.MustCompile(`^(mean|median|max|p([1-9][0-9]?(?:\.[0-9]*[1-9])?))_(ttft|ttfa|tpot|itl|e2el)_ms$`)

// checkSLO gives each limit its metric's spelling, and makes sure that the metric is computed.
func (l *Load) checkSLO(faults Faults) {
	limits := map[string]float64{}
	for _, written := range slices.Sorted(maps.Keys(l.SLO)) {
		name, limit := strings.ReplaceAll(strings.ToLower(written), "-", "_"), l.SLO[written]
		parts := limitName.FindStringSubmatch(name)
		switch {
		case parts == nil:
			faults.Fault(&l.SLO, "%q is not a latency's metric; join mean, median, max or a percentile to ttft, ttfa, tpot, itl or e2el, as in p99_ttft_ms or mean_tpot_ms", written)
		case limits[name] != 0:
			faults.Fault(&l.SLO, "%s is given twice", name)
		case limit <= 0 || math.IsInf(limit, 0):
			faults.Fault(&l.SLO, "%s must be a number of milliseconds above 0, not %v", name, limit)
		case !l.Stream && parts[3] != "e2el":
			faults.Fault(&l.SLO, "a load that does not stream has no %s", name)
		case l.OSL.Max == 1 && (parts[3] == "tpot" || parts[3] == "itl"):
			faults.Fault(&l.SLO, "replies of one token have no %s", name)
		default:
			limits[name] = limit
			if p, err := strconv.ParseFloat(parts[2], 64); err == nil && !slices.Contains(l.Percentiles, p) {
				l.Percentiles = append(l.Percentiles, p)
			}
		}
	}
	if len(limits) > 0 {
		l.SLO = limits
	}
}
