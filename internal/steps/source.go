package steps

import (
	"errors"
	"io"
	"io/fs"

	"plateau/internal/iterlog"
	"plateau/internal/result"
)

// readAll reads each worker's timed slice. If one has no full batch, and the rule allows, all are read
// from the start instead, so that a point has one source.
func (s *Scored) readAll() *result.Finding {
	terms, r := s.terms, ruleOf(s.terms)
	switch {
	case len(terms.Workers) == 0:
		return finding(codeMissing, "there is no decode worker's log")
	case terms.Requests == 0 && !r.commonest:
		return finding(codeAmbiguous, "the rule %s needs the size of a full batch, which only a config tells", terms.Rule)
	case terms.Requests > 0 && terms.Requests%terms.Ranks != 0 && !r.uneven:
		return finding(codeContradiction, "%d requests do not divide evenly among %d attention-DP ranks, so no batch is a full one", terms.Requests, terms.Ranks)
	}
	last, problem := s.readEach(func(w result.WorkerLogs) string { return w.Timed })
	if problem == nil || !r.recovers || !lacksFullBatch(last, problem) || terms.Workers[0].Whole == "" {
		return problem
	}
	if terms.NoFallback {
		return finding(problem.Code, "%s; the fallback to the whole worker log is turned off", problem.Message)
	}
	timed := s.samples
	if _, second := s.readEach(func(w result.WorkerLogs) string { return w.Whole }); second != nil {
		if problem.Code == codeMissing {
			return second
		}
		s.samples = timed
		return finding(problem.Code, "%s; the fallback failed too: %s", problem.Message, second.Message)
	}
	steps := s.point.Steps
	steps.Source, steps.Cohort = result.SourceFallback, s.fallbackCohort(problem)
	s.warn("fallback", "%s; the figures are from %s instead, and from %s", problem.Message, s.samples[0].file, cohortPhrases[steps.Cohort])
	return nil
}

var cohortPhrases = map[string]string{
	result.CohortWarmup: "the warm-up cohort", result.CohortTimed: "the timed cohort",
	result.CohortMixed: "the warm-up and the timed cohort together", result.CohortUnknown: "a cohort that the log does not tell",
}

// fallbackCohort tells whose rows were recovered. Those that a slice lacks came before it. Without a slice,
// the count of requests tells: the first cohort is the worker's first full batch.
func (s *Scored) fallbackCohort(problem *result.Finding) string {
	least, most := s.samples[0].leastSeen, 0
	for _, worker := range s.samples {
		least, most = min(least, worker.leastSeen), max(most, worker.mostSeen)
	}
	switch {
	case problem.Code == codeNeverFilled || problem.Code == codeContradiction || s.terms.Protocol == result.TwoCohorts:
		return result.CohortWarmup
	case least <= 0:
		return result.CohortUnknown
	case most <= s.terms.Requests:
		return result.CohortWarmup
	case least <= s.terms.Requests:
		return result.CohortMixed
	case least >= 2*s.terms.Requests:
		return result.CohortTimed
	}
	return result.CohortUnknown
}

// readEach reads a log of each worker, as far as the first that has a problem.
func (s *Scored) readEach(choose func(result.WorkerLogs) string) (last *sample, problem *result.Finding) {
	s.samples = nil
	for _, w := range s.terms.Workers {
		if last, problem = s.read(choose(w)); problem != nil {
			return nil, problem
		}
		last.sieve()
		s.samples = append(s.samples, last)
		if problem = last.diagnose(); problem != nil {
			return last, problem
		}
	}
	return last, nil
}

func (s *Scored) read(name string) (*sample, *result.Finding) {
	if name == "" {
		return nil, finding(codeMissing, "there is no timed slice")
	}
	read := newSample(name, s.terms)
	err := s.reading(name, func(log io.Reader) (err error) {
		read.Summary, err = iterlog.Read(log, read.add)
		return err
	})
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	switch {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return nil, finding(codeCut, "%s is cut: its compressed data ends early", name)
	case err != nil:
		return nil, finding(codeUnreadable, "%s cannot be read: %v", name, err)
	}
	return read, nil
}
