package genonly

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"plateau/internal/result"
	"plateau/internal/spec"
	"plateau/internal/steps"
)

// Options are a command line's choices. Each may be empty.
type Options struct {
	Config      *Case
	Rule, Model string
	DecodeSteps int
	Acceptance  Acceptance
	NoFallback  bool
}

// Acceptance has lengths by MTP depth. It is a flag's value: one length, or a list such as 1:1.7,3:2.44.
type Acceptance map[int]float64

const anyDepth = -1

// Set parses the flag.
func (a *Acceptance) Set(text string) error {
	*a = Acceptance{}
	for item := range strings.SplitSeq(text, ",") {
		depthText, lengthText, hasDepth := strings.Cut(item, ":")
		depth, depthErr := strconv.Atoi(strings.TrimSpace(depthText))
		if !hasDepth && item == text {
			depth, depthErr, lengthText = anyDepth, nil, item
		}
		length, err := strconv.ParseFloat(strings.TrimSpace(lengthText), 64)
		if inRange := length >= 1 && length <= spec.MaxAcceptance; err != nil || depthErr != nil || !inRange {
			return fmt.Errorf("want tokens per step from 1 up, such as 2.44, or one for each MTP depth, such as 1:1.7,3:2.44")
		}
		(*a)[depth] = length
	}
	return nil
}

func (a *Acceptance) String() string { return "" }

// Type names the flag's value in help.
func (a *Acceptance) Type() string { return "tokens" }

// change lays the options over a load's terms.
func (o *Options) change(terms *result.StepTerms) error {
	terms.Rule, terms.NoFallback = cmp.Or(o.Rule, terms.Rule), terms.NoFallback || o.NoFallback
	terms.Acceptance = cmp.Or(o.Acceptance[terms.MTP], o.Acceptance[anyDepth], terms.Acceptance)
	return steps.CheckAcceptance(terms)
}

func (o *Options) choosesSteps() bool {
	return o.Config != nil || o.Rule != "" || o.DecodeSteps > 0 || o.Acceptance != nil || o.NoFallback
}
