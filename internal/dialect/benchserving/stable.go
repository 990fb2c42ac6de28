package benchserving

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steady"
)

// ending has the flags that let the data decide how long a load runs, and which loads do.
type ending struct {
	untilStable               bool
	autoConcurrency, autoRate bool
	limits                    []string
}

func (f *Flags) declareEnding() {
	set, l := f.set, &f.load
	set.BoolVar(&f.untilStable, "until-stable", false, "find the warm-up's end, and stop when the figures are known; --num-prompts is then a bound")
	set.Var(&l.Precision, "precision", "with --until-stable, how well throughput and TPOT must be known (default 1%)")
	set.Var(&l.TimeLimit, "time-limit", "with --until-stable, stop after this long even if they are not (default: 100 rounds, or 12 once 10m have passed)")
	set.Lookup("time-limit").DefValue = "0" // which the help leaves out
	bind(f, set.StringArrayVar, &f.limits, "slo", nil, "search for the highest concurrency, or rate if one is given, that keeps limits such as p99_ttft_ms:500 mean_tpot_ms:20")
	bind(f, set.IntVar, &l.MaxConcurrency, "search-up-to", 0, fmt.Sprintf("the highest concurrency that auto may try (default %d)", spec.DefaultMaxConcurrency))
	f.named[&l.Precision], f.named[&l.TimeLimit], f.named[&l.SLO], f.named[&l.Concurrency] = "precision", "time-limit", "slo", "max-concurrency"
}

// allowAuto lets a number's flag also take the word auto.
func (f *Flags) allowAuto(name string, auto *bool) {
	flag := f.set.Lookup(name)
	flag.Value = orAuto{flag.Value, auto}
}

type orAuto struct {
	pflag.Value
	auto *bool
}

func (v orAuto) Set(text string) error {
	if *v.auto = strings.EqualFold(text, "auto"); *v.auto {
		return nil
	}
	return v.Value.Set(text)
}

// readEnding follows readArrivals.
func (f *Flags) readEnding() {
	l := &f.load
	searches := f.readSearch()
	if l.UntilStable = f.untilStable || searches && !f.given("num-prompts"); !l.UntilStable {
		for _, flag := range []string{"precision", "time-limit"} {
			if f.given(flag) {
				f.refuse(flag, "needs --until-stable")
			}
		}
		return
	}
	least := steady.LeastRounds * max(f.concurrency, 1)
	switch why := l.NeedsCount(); {
	case why != "" && !searches:
		f.refuse("until-stable", "cannot be honoured: %s", why)
	case !f.given("num-prompts"):
		l.NumPrompts = 0
	case l.NumPrompts < least && !searches && math.IsInf(f.rate, 1):
		f.Fault(&l.NumPrompts, "bounds a load that runs until it is stable, and %d is too few to tell at this concurrency: give %d or more, or leave it out", l.NumPrompts, least)
	}
}

// readSearch reports whether there is one.
func (f *Flags) readSearch() bool {
	l := &f.load
	if f.autoConcurrency {
		l.Concurrency.SetAuto()
	}
	if f.autoRate {
		l.Rate.SetAuto()
	}
	l.SLO = map[string]float64{}
	for _, pair := range f.pairs(&f.limits, ":=") {
		ms, err := parseNumber(pair.value.(string))
		if l.SLO[pair.key] = ms; err != nil {
			f.Fault(&f.limits, "want a metric and milliseconds, such as p99_ttft_ms:500, not %q", pair.value)
		}
	}
	if !f.autoConcurrency && !f.autoRate && len(l.SLO) == 0 {
		return false
	}
	for _, flag := range []string{"save-result", "append-result", "save-detailed", "result-filename", "save-request-time-breakdown"} {
		if f.given(flag) {
			f.refuse(flag, "is for one point, and a search makes several: store them with --out")
		}
	}
	return true
}

// measured leaves out the records of a warm-up that was found from the data, and of what followed the last whole round.
func measured(p *result.Point, records []result.Record) []result.Record {
	s := p.Stability
	if s == nil || s.HalfWidth == 0 {
		return records
	}
	return slices.DeleteFunc(slices.Clone(records), func(r result.Record) bool {
		return r.Index < s.WarmupRequests || r.Index >= s.WarmupRequests+s.MeasuredRequests
	})
}

func (t table) interval(label, metric string) {
	if low, high, known := t.metrics.Interval(metric); known {
		t.row(label, fmt.Sprintf("%.2f to %.2f", low, high))
	}
}
