// Package steps scores decode workers from their iteration logs. Upstream has four scripts for this, which
// disagree; here they are four rules of one scorer.
package steps

import (
	"cmp"
	"fmt"
	"math"

	"plateau/internal/iterlog"
	"plateau/internal/result"
)

// MinRows is the least that a worker's figures may rest on.
const MinRows = 20

// repeats says which of the rows with one iteration and rank count.
type repeats int

const (
	allRepeats repeats = iota
	lastFullRepeat
	lastRepeat
)

type rule struct {
	clock string
	// unit is the one that the script computes in, which decides a time on the very edge of the band.
	unit    iterlog.Unit
	repeats repeats
	// head and tail are dropped from the rows without prefill work, in the order of their iterations.
	head, tail int
	// banded drops what is more than a fifth away from the median.
	banded bool
	// commonest keeps the most frequent number of tokens, instead of the exact batch, from firstIter on.
	commonest bool
	firstIter int
	// interpolates takes a percentile between two rows, instead of at the nearest.
	interpolates bool
	// uneven takes requests that do not divide among the ranks.
	uneven   bool
	recovers bool
	// acceptance has the tokens per step for each MTP depth from 1, and otherwise those for any other.
	acceptance []float64
	otherwise  float64
}

var rules = map[string]*rule{
	result.RuleInferenceX: {
		clock: result.DeviceTime, unit: iterlog.Milliseconds, repeats: lastFullRepeat, banded: true, recovers: true,
		// The adapter has depths 1 and 3. The others are from InferenceX's later measurements of DeepSeek-V4-Pro.
		acceptance: []float64{1.70, 2.27, 2.44, 2.54, 2.55, 2.55, 2.54, 2.58},
	},
	result.RuleInferenceXCSV: {
		clock: result.DeviceTime, unit: iterlog.Seconds, repeats: lastRepeat, head: 50, tail: 10, banded: true, uneven: true,
		acceptance: []float64{1.7, 1, 2.44}, otherwise: 1,
	},
	result.RuleWideEP: {
		clock: result.HostTime, unit: iterlog.Seconds, head: 50, tail: 10, uneven: true,
		acceptance: []float64{1.86, 2.42, 2.68},
	},
	result.RulePerfSanity: {
		clock: result.DeviceTime, unit: iterlog.Milliseconds, commonest: true, firstIter: 5, interpolates: true, uneven: true,
	},
}

func ruleOf(terms *result.StepTerms) *rule {
	return cmp.Or(rules[terms.Rule], rules[result.RuleInferenceX])
}

// PlannedAcceptance is the acceptance length that is assumed, by the user or else by the rule. It is zero if neither has one.
func PlannedAcceptance(terms *result.StepTerms) float64 {
	switch r := ruleOf(terms); {
	case terms.MTP == 0:
		return 1
	case terms.Acceptance > 0:
		return terms.Acceptance
	case terms.MTP <= len(r.acceptance):
		return r.acceptance[terms.MTP-1]
	default:
		return r.otherwise
	}
}

// CheckAcceptance refuses an assumption that the MTP depth rules out.
func CheckAcceptance(terms *result.StepTerms) error {
	if terms.Acceptance > float64(terms.MTP+1) {
		return fmt.Errorf("an acceptance length of %v is impossible at MTP depth %d, where a step gives at most %d", terms.Acceptance, terms.MTP, terms.MTP+1)
	}
	return nil
}

// TokenBudget is the output length that lasts a number of steps, of which the first is prefill's one token.
func TokenBudget(steps int, acceptance float64) int {
	return 1 + int(math.RoundToEven(float64(steps-1)*acceptance))
}

// DecodeSteps is the number of steps that an output length lasts.
func DecodeSteps(budget int, acceptance float64) int {
	return 1 + int(math.Round(float64(budget-1)/acceptance))
}

// HasOwnWarmup reports whether the rule drops leading steps by itself, and so takes no WarmupSteps.
func HasOwnWarmup(terms *result.StepTerms) bool {
	return ruleOf(terms).head+ruleOf(terms).firstIter > 0
}

// FewestSteps is the least number of steps from which the terms can keep enough rows. Of those steps,
// prefill makes the first, and the next has no device time.
func FewestSteps(terms *result.StepTerms) int {
	r := ruleOf(terms)
	return 2 + cmp.Or(r.head, r.firstIter, terms.WarmupSteps) + MinRows + r.tail
}

// fullBatch is the requests and tokens in one rank's full step.
func fullBatch(terms *result.StepTerms) (requests, tokens int) {
	if terms.Requests == 0 {
		return 0, 0
	}
	requests = max(terms.Requests/terms.Ranks, 1)
	if terms.Rule == result.RuleWideEP { // its script rounds only after multiplying
		return requests, int(float64(terms.Requests) / float64(terms.Ranks) * float64(terms.MTP+1))
	}
	return requests, requests * (terms.MTP + 1)
}
