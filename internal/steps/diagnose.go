package steps

import (
	"fmt"

	"plateau/internal/result"
)

// The codes of a log that gives no figures, or none to rely on.
const (
	codeMissing       = "log_missing"
	codeUnreadable    = "log_unreadable"
	codeEmpty         = "log_empty"
	codeForeign       = "no_iteration_lines"
	codeUnknownFormat = "unknown_log_format"
	codeAmbiguous     = "batch_size_unknown"
	codeCut           = "log_cut"
	codeNeverFilled   = "batch_never_filled"
	codeContradiction = "config_contradicts_log"
	codeTooFew        = "too_few_rows"
)

// BlamesRun reports whether a log was in order, and the run that it records was not.
func BlamesRun(reason result.Finding) bool {
	return reason.Code == codeNeverFilled || reason.Code == codeTooFew
}

func finding(code, format string, args ...any) *result.Finding {
	return &result.Finding{Code: code, Message: fmt.Sprintf(format, args...)}
}

// diagnose says why a log has no full batch to score, if it has none.
func (s *sample) diagnose() *result.Finding {
	switch first := s.FirstSkipped; {
	case s.Rows > 0:
		return s.diagnoseBatches()
	case s.Blank:
		return finding(codeEmpty, "%s is empty", s.file)
	case s.Skipped == 0:
		return finding(codeForeign, "%s has an unknown format: none of its %d lines is an iteration line; a worker prints them with print_iter_log: true and TLLM_LOG_LEVEL=INFO", s.file, s.Lines)
	case s.Cut && s.Skipped == 1:
		return finding(codeCut, "%s:%d: the log is cut in its first iteration line", s.file, first.Line)
	case s.unsized > 0:
		return finding(codeAmbiguous, "%s:%d: the log is ambiguous: its layout has no num_scheduled_requests, and with CUDA graph padding a partial batch shows a full one's tokens", s.file, first.Line)
	default:
		return finding(codeUnknownFormat, "%s:%d: unknown format: none of %d iteration lines has an iter, a step time, num_ctx_tokens and num_generation_tokens; the first is %q", s.file, first.Line, s.Skipped, first.Text)
	}
}

func (s *sample) diagnoseBatches() *result.Finding {
	want := fmt.Sprintf("a full batch is %d requests and %d tokens on a rank", s.requests, s.tokens)
	switch full := s.fits[kept]; {
	case s.fits[oversize] > full:
		return finding(codeContradiction, "the config contradicts %s: %s, but %d rows have more requests, up to %d; check the concurrency, TP and attention DP",
			s.file, want, s.fits[oversize], s.largest)
	case full > 0:
		return nil
	case s.Cut:
		return finding(codeCut, "%s:%d: the log is cut in the middle of a line, before any full batch", s.file, s.Lines)
	case s.fits[otherTokens] > 0:
		return finding(codeContradiction, "the config contradicts %s: %s at MTP depth %d, but the %d rows with that many requests have other counts of tokens, such as %d; the depth is another, or CUDA graphs pad this batch",
			s.file, want, s.terms.MTP, s.fits[otherTokens], s.otherTokens)
	case s.fits[partial] > 0:
		return finding(codeNeverFilled, "the batch never filled in %s: %s, and the largest in %d rows has %d requests", s.file, want, s.Rows, s.largest)
	default:
		return finding(codeNeverFilled, "the batch never filled in %s: none of its %d rows is a timed decode step (%s)", s.file, s.Rows, s.counts().DropSummary())
	}
}

// lacksFullBatch reports whether a log surely has no full batch, which is when another may stand in for it.
func lacksFullBatch(s *sample, problem *result.Finding) bool {
	switch problem.Code {
	case codeMissing, codeEmpty, codeForeign, codeNeverFilled:
		return true
	case codeContradiction:
		return s.fits[kept] == 0 && s.fits[oversize] <= s.fits[partial] // a few uneven or padded steps
	}
	return false
}

// judge adds what is wrong or doubtful about a worker that has figures.
func (s *sample) judge(counts result.StepCounts, f figures, v *result.Verdict) {
	refuse := func(code, format string, args ...any) { v.Reasons = append(v.Reasons, *finding(code, format, args...)) }
	warn := func(code, format string, args ...any) {
		v.Warnings = append(v.Warnings, *finding(code, format, args...))
	}
	if counts.Kept < MinRows {
		refuse(codeTooFew, "too few rows: the rule keeps %d of the %d in %s, and a figure needs %d", counts.Kept, counts.Rows, s.file, MinRows)
	}
	if s.Cut {
		refuse(codeCut, "%s:%d: the log is cut in the middle of a line, so an unknown part of it is missing", s.file, s.Lines)
	} else if s.Skipped > 0 {
		warn("lines_skipped", "%s:%d: skipped %d cut or garbled iteration lines; the first is %q", s.file, s.FirstSkipped.Line, s.Skipped, s.FirstSkipped.Text)
	}
	if _, partials := s.fullness(); partials == counts.Kept {
		refuse(codeNeverFilled, "the batch never filled for long in %s: the commonest steps, which this rule scores, have fewer than %d requests on a rank", s.file, s.requests)
	} else if partials > 0 {
		warn("padded_partial_batches", "%d of the %d rows that this rule keeps in %s are partial batches, padded to a full one's tokens; throughput counts only their real requests", partials, counts.Kept, s.file)
	}
	if f.stalls > 0 {
		warn("stalls", "%d full steps in %s took over %d times the median, the longest %.1f ms; the mean of all is %.3f ms",
			f.stalls, s.file, stallFactor, f.times["untrimmed_max"+stepTime], f.times["untrimmed_mean"+stepTime])
	}
	if outliers := counts.FullBatch - counts.Kept; outliers*10 > counts.FullBatch {
		warn("many_outliers", "the rule drops %d of %d full steps in %s as outliers: see the untrimmed figures", outliers, counts.FullBatch, s.file)
	}
	if s.clock != s.rule.clock {
		warn("host_time", "%s has no prev_device_step_time, so its steps are timed by the host's loop", s.file)
	}
}
