package report_test

import (
	"strings"
	"testing"

	"plateau/internal/report"
	rt "plateau/internal/report/reporttest"
	"plateau/internal/result"
)

func table(points ...result.Point) string {
	var text strings.Builder
	report.Points(&text, points)
	return text.String()
}

func TestEachKindOfPointHasItsTable(t *testing.T) {
	stable, searched, accuracy := rt.Point("job", 1, 50, 10), rt.Point("job", 2, 40, 20), rt.Point("job", 1, 1, 1)
	stable.Stability = &result.Stability{Stable: true, Ended: result.EndedStable, HalfWidth: 0.012}
	searched.Stability, searched.Search = &result.Stability{Ended: result.EndedTimeLimit}, &result.Search{Summary: "2 meets the limits"}
	accuracy.Kind, accuracy.Load, accuracy.Metrics = result.KindAccuracy, "gsm8k", result.Metrics{"accuracy": 0.951, "accuracy_stderr": 0.006}
	for _, c := range []struct {
		points []result.Point
		want   string
	}{
		{[]result.Point{rt.Point("job", 1, 50, 10), rt.Point("job", 2, 40, 5), rt.Invalid(rt.Point("job", 4, 60, 999), "3 failed"), rt.Point("job", 8, 20, 1234)}, `
job   requests  output  per GPU  per user    TTFT     TPOT      E2E
          done   tok/s    tok/s     tok/s  p99 ms  mean ms  mean ms
con1     10/10    80.0     10.0      50.0    10.0     20.0     2000    valid  *
con2     10/10    40.0     5.00      40.0    20.0     25.0     2500    valid
con4     10/10    7992      999      60.0    40.0     16.7     1667  INVALID
con8     10/10    9872     1234      20.0    80.0     50.0     5000    valid  *
con4: invalid (requests_failed): 3 failed
* on the frontier: no comparable point is better both per user and in throughput.
`},
		{[]result.Point{rt.StepPoint("a", 8, 10), rt.StepPoint("b", 8, 20)}, `
           step  per gen GPU  per gen GPU     per user
        mean ms      steps/s  equiv tok/s  equiv tok/s
a/con8     10.0          100          200          200  valid  *
b/con8     20.0         50.0          100          100  valid
a/con8: the acceptance length is assumed
b/con8: the acceptance length is assumed
* on the frontier: no comparable point is better both per user and in throughput.
`},
		{[]result.Point{rt.ExchangePoint("TCP", 1, 4), rt.ExchangePoint("TCP", 64, 20)}, `
tcp-ep2-h64-k2-e8-none  dispatch  combine  round trip  dispatch
                         mean µs  mean µs     mean µs      GB/s
t1                          4.00     8.00        12.0     0.250  valid
t64                         20.0     40.0        60.0      3.20  valid
`},
		{[]result.Point{stable, searched}, `
job   requests  output  per GPU  per user    TTFT     TPOT      E2E  known       ended
          done   tok/s    tok/s     tok/s  p99 ms  mean ms  mean ms     to
con1     10/10    80.0     10.0      50.0    10.0     20.0     2000  ±1.2%      stable  valid  *
con2     10/10     160     20.0      40.0    20.0     25.0     2500      -  time limit  valid  *
con2: 2 meets the limits
* on the frontier: no comparable point is better both per user and in throughput.
`},
		{[]result.Point{accuracy}, `
job    accuracy   accuracy
         0 to 1  std error
gsm8k     0.951      0.006  valid
`},
	} {
		if got := table(c.points...); got != c.want[1:] {
			t.Errorf("got\n%s\nwant%s", got, c.want)
		}
	}
}

func TestSimulatedRowsAreMarkedAmongRealOnes(t *testing.T) {
	text := table(rt.Point("real", 1, 1, 1), rt.Qualified(rt.Point("rehearsed", 1, 9, 9), result.BasisSimulated))
	if !strings.Contains(text, "rehearsed (simulated)/con1") || !strings.Contains(text, "real/con1") || !strings.Contains(text, "1 of 2 points") {
		t.Error(text)
	}
}

func TestNamesCannotSteerTheTerminal(t *testing.T) {
	text := table(rt.Invalid(rt.Point("a\x1b[2Jb\nc", 1, 1, 1), "bell\a\r\u009b"))
	if strings.ContainsAny(text, "\x1b\a\r\u009b") || !strings.HasPrefix(text, "a [2Jb c  ") {
		t.Errorf("%q", text)
	}
}

func TestASummaryHasTheLeadingFigure(t *testing.T) {
	for want, p := range map[string]result.Point{
		"con1: output 80.0 tok/s, valid": rt.Point("job", 1, 50, 10),
		"con8: step 12.5 ms, valid":      rt.StepPoint("job", 8, 12.5),
		"empty: INVALID":                 {Load: "empty", Kind: result.KindServing},
	} {
		if got := report.Summary(&p); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
