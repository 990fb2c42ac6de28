package search

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"plateau/internal/result"
)

const (
	// MaxLoads is the most that a search for limits takes.
	MaxLoads = 8
	// The search starts at firstConcurrency, or at firstRate times the rate of one user, and moves by stride until it has a bracket.
	firstConcurrency, firstRate, stride = 64, 16, 8
	// tightEnough is the ratio of a bracket's ends below which noise would decide the next step.
	tightEnough = 1.02
	// overCapacity times what an overloaded server answered is sure to overload it again.
	overCapacity = 1.1
	// Within nearCapacity of that, a step goes past it, since only a measured miss closes the bracket.
	nearCapacity = 1.3
)

// bracket looks for the highest concurrency or rate that keeps every limit, by halving on a logarithmic
// scale. Latencies have corners and are noisy, so interpolating between them would be no safer.
type bracket struct {
	Terms
	// next is zero for the closed loop of one user that gives a search for a rate its scale.
	next  float64
	loads int
	// meets and misses are zero until a step has.
	meets, misses float64
	// missed says what was measured at misses.
	missed   string
	capacity float64
}

func newBracket(terms Terms) *bracket {
	b := &bracket{Terms: terms, capacity: math.Inf(1)}
	b.Most = cmp.Or(b.Most, math.Inf(1))
	if b.Of == Concurrency {
		b.Least = max(b.Least, 1)
		b.next = b.within(firstConcurrency)
	} else if b.Least > 0 {
		b.next = b.within(math.Sqrt(b.Least * b.Most))
	}
	return b
}

// within keeps a value inside the bounds, and short enough to be part of a name.
func (b *bracket) within(value float64) float64 {
	if b.Of == Concurrency {
		value = math.Round(value)
	} else {
		value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64) // it was just formatted
	}
	return min(max(value, b.Least), b.Most)
}

func (b *bracket) Next() Step {
	if b.Of == Concurrency || b.next == 0 {
		return Step{Concurrency: max(int(b.next), 1)}
	}
	return Step{Rate: b.next}
}

func (b *bracket) Tell(m result.Metrics, verdict result.Verdict) (p Progress) {
	b.loads++
	missed := b.breaches(m, verdict)
	p.SLO, p.MeetsSLO = b.SLO, new(missed == "")
	switch {
	case b.next == 0 && missed == "":
		b.Least = b.within(m["request_throughput"] / stride) // below it, requests hardly ever meet
		b.next = b.within(firstRate * m["request_throughput"])
		return p
	case missed == "":
		b.meets = b.next
	default:
		if b.misses, b.missed = b.next, missed; overloaded(verdict) {
			b.capacity = overCapacity * m["request_throughput"]
		}
	}
	if next := b.choose(); next != b.meets && next != b.misses && b.loads < MaxLoads {
		b.next = next
	} else {
		b.finish(&p)
	}
	return p
}

// choose gives a value that has been tried if there is nothing left to learn.
func (b *bracket) choose() float64 {
	switch {
	case b.next == 0:
		return 0
	case b.misses == 0:
		return b.within(b.meets * stride)
	case b.meets == 0:
		return b.within(min(b.misses/stride, b.capacity/2))
	case b.misses <= tightEnough*b.meets:
		return b.meets
	case b.capacity > nearCapacity*b.meets:
		return b.within(math.Sqrt(b.meets * min(b.misses, b.capacity)))
	}
	return b.within(min(math.Sqrt(b.meets*b.misses), nearCapacity*b.meets))
}

func overloaded(verdict result.Verdict) bool {
	return slices.ContainsFunc(verdict.Warnings, func(f result.Finding) bool { return f.Code == result.EndedOverloaded })
}

// fromDue counts an open loop's latencies from when each request was due, so that no queue in the client hides a wait.
var fromDue = strings.NewReplacer("_ttft_ms", "_ttft_from_due_ms", "_e2el_ms", "_e2el_from_due_ms")

// breaches says how a step misses the limits, and is empty if it meets them.
func (b *bracket) breaches(m result.Metrics, verdict result.Verdict) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(b.SLO)) {
		limit := b.SLO[name]
		if b.Next().Rate > 0 {
			name = fromDue.Replace(name)
		}
		if value, measured := m[name]; !measured {
			all = append(all, name+" could not be measured")
		} else if value > limit {
			all = append(all, fmt.Sprintf("%s is %.5g against a limit of %g", name, value, limit))
		}
	}
	if overloaded(verdict) {
		all = append(all, "the server falls behind")
	}
	if !verdict.Valid {
		all = append(all, fmt.Sprintf("the point is invalid (%s)", verdict.Reasons[0].Code))
	}
	return strings.Join(all, " and ")
}

func (b *bracket) finish(p *Progress) {
	p.Bracket = &result.Bracket{Of: b.Of}
	if b.meets > 0 {
		p.Bracket.Meets = new(b.meets)
	}
	if b.misses > 0 {
		p.Bracket.Misses = new(b.misses)
	}
	switch {
	case b.meets == 0:
		p.conclude(fmt.Sprintf("even %s misses the limits: %s", b.name(b.misses), b.missed))
		p.Objection = p.finding("slo_unmet")
	case b.misses == 0:
		p.conclude(fmt.Sprintf("the limits hold at %s, the most that the search could try", b.name(b.meets)))
		p.Doubt = p.finding("slo_not_reached")
	default:
		p.conclude(fmt.Sprintf("the limits hold at %s, and not at %s, where %s", b.name(b.meets), b.name(b.misses), b.missed))
	}
}

func (b *bracket) name(value float64) string {
	if b.Of == Concurrency || value == 0 {
		return fmt.Sprintf("concurrency %.0f", max(value, 1))
	}
	return fmt.Sprintf("%g requests a second", value)
}
