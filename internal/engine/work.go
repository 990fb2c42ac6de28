package engine

import (
	"regexp"
	"slices"
	"strings"
)

// signsOfWork match what engines print only when they compute for a request. An idle or deadlocked
// executor may go on printing iterations, but with no tokens in them. Each begins with plain text,
// which keeps the search quick.
var signsOfWork = []*regexp.Regexp{
	regexp.MustCompile(`'num_(ctx|generation)_tokens': [1-9]`),              // TensorRT-LLM
	regexp.MustCompile(`Avg (prompt|generation) throughput: (0\.)?[1-9]`),   // vLLM
	regexp.MustCompile(`Prefill batch`), regexp.MustCompile(`Decode batch`), // SGLang
	regexp.MustCompile(`prompt processing`), regexp.MustCompile(`n_decoded = `), // llama.cpp
}

// ShowsWork reports whether a piece of a worker's log shows it to be at work.
func ShowsWork(log string) bool {
	return slices.ContainsFunc(signsOfWork, func(sign *regexp.Regexp) bool { return sign.MatchString(log) })
}

var (
	signsOfError = []string{
		"Error", "ERROR", "error:", "[E]", "Exception", "Traceback", "FATAL", "Fatal", "fatal", "panic", "Assertion",
		"Segmentation fault", "Aborted", "out of memory", "terminate called",
	}
	signsOfWarning = []string{"Warning", "WARNING", "[W]", "[I]"}
)

// ShowsError reports whether a line of a worker's log tells of an error.
func ShowsError(line string) bool {
	has := func(sign string) bool { return strings.Contains(line, sign) }
	return slices.ContainsFunc(signsOfError, has) && !slices.ContainsFunc(signsOfWarning, has)
}
