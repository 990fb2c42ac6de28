package steps

import "plateau/internal/result"

// settleAcceptance chooses the acceptance length of the token figures: the user's, else the server's own
// count, else the rule's. Forced routing garbles the model's output, so what it accepts then means nothing.
func (s *Scored) settleAcceptance() {
	p, terms := s.point, s.terms
	a := result.Acceptance{Planned: PlannedAcceptance(terms), Measured: p.Metrics["acceptance_length"]}
	delete(p.Metrics, "acceptance_length")
	garbled := p.Deployment != nil && p.Deployment.PerfectRouting
	switch {
	case terms.Requests == 0:
		a = result.Acceptance{Source: result.AcceptanceUnknown}
	case terms.MTP == 0:
		a.Length, a.Source = 1, result.AcceptanceExact
	case a.Measured > 0 && terms.Acceptance == 0 && (!garbled || a.Planned == 0):
		a.Length, a.Source = a.Measured, result.AcceptanceMeasured
	case a.Planned > 0:
		a.Length, a.Source, a.Assumed = a.Planned, result.AcceptanceAssumed, true
		if a.Planned == 1 && terms.Acceptance == 0 {
			s.warn("acceptance_of_one", "the rule %s takes 1 token a step at MTP depth %d, as its script does, which understates every token figure: give an acceptance length", terms.Rule, terms.MTP)
		}
	default:
		a.Source = result.AcceptanceUnknown
		s.warn("acceptance_unknown", "there are no token figures: no acceptance length was given or measured, and the rule %s has none for MTP depth %d", terms.Rule, terms.MTP)
	}
	p.Steps.Acceptance = a
}
