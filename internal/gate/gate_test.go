package gate

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"plateau/internal/history"
	"plateau/internal/result"
	"plateau/internal/results"
	"plateau/internal/testenv"
)

// nightly makes a point a day of one case.
type nightly struct {
	testing.TB
	Gate
	machine
	job string
	day int
}

func newNightly(tb testing.TB, noise float64) *nightly {
	h, err := history.Open(tb.TempDir())
	if err != nil {
		tb.Fatal(err)
	}
	return &nightly{TB: tb, History: h, Rand: rand.New(rand.NewPCG(7, 7)), shape: normal, noise: noise, job: "job"}
}

func (n *nightly) point(loss float64) result.Point {
	n.day++
	p := result.Point{Job: n.job, Load: "load", Kind: result.KindServing, Metrics: result.Metrics{}, Verdict: result.Verdict{Valid: true}}
	p.Provenance.StartedAt, p.Labels = time.Date(2026, 1, n.day, 3, 0, 0, 0, time.UTC), map[string]string{result.LabelCommit: fmt.Sprint("c", n.day)}
	for i, value := range n.run(loss) {
		p.Metrics[servingMetrics[i]] = 100 * value
	}
	p.Qualify()
	return p
}

func sourced(points ...result.Point) (all []results.Point) {
	for _, p := range points {
		all = append(all, results.Point{Point: p, Source: "run"})
	}
	return all
}

func (n *nightly) add(points ...result.Point) {
	if _, err := n.History.Add(sourced(points...), history.Place{}, 0); err != nil {
		n.Fatal(err)
	}
}

func (n *nightly) points(count int, loss float64) (points []result.Point) {
	for range count {
		points = append(points, n.point(loss))
	}
	return points
}

func (n *nightly) want(verdict Verdict, note string, points ...result.Point) Case {
	n.Helper()
	c := n.Judge(points)[0]
	if c.Verdict != verdict || !strings.Contains(strings.Join(c.Notes, "\n"), note) {
		n.Errorf("want %s with %q, got %+v", verdict, note, c)
	}
	return c
}

func (n *nightly) accept(levels []history.Level, err error) {
	n.Helper()
	if err == nil {
		err = n.History.Accept(levels, history.Place{}, "intended")
	}
	if err != nil || len(levels) != 1 {
		n.Fatal(levels, err)
	}
}

func scaled(p result.Point, metric string, factor float64) result.Point {
	p.Metrics[metric] *= factor
	return p
}

func TestEachMetricGatesInItsOwnDirection(t *testing.T) {
	n := newNightly(t, 0.005)
	n.own = 1
	n.add(n.points(20, 0)...)
	for metric, worse := range map[string]float64{"output_throughput": 0.9, "p99_ttft_ms": 1.1, "mean_tpot_ms": 1.1} {
		c := n.want(Regression, "", scaled(n.point(0), metric, worse))
		if m := c.Metrics[c.Deciding()]; m.Name != metric || m.Interval[0] > m.Change || m.Interval[1] < m.Change || math.Abs(m.Change-100*(worse-1)) > 2 {
			t.Errorf("%s: %+v", metric, m)
		}
		n.want(Pass, "", scaled(n.point(0), metric, 1/worse))
	}
	n.want(Pass, "", n.point(0.03))
}

func TestAGenOnlyPointIsJudgedByItsStepTime(t *testing.T) {
	n := newNightly(t, 0)
	step := func(ms float64) result.Point {
		p := n.point(0)
		p.Kind, p.Metrics = result.KindGenOnly, result.Metrics{"mean_step_time_ms": ms, "output_throughput": 1 / ms}
		return p
	}
	n.add(step(20), step(20.1), step(19.9), step(20), step(20.05))
	n.want(Regression, "", step(22))
	n.want(Pass, "", step(18))
}

func TestAShortHistorySaysWhatItCanShow(t *testing.T) {
	n := newNightly(t, 0.002)
	n.want(New, "no such series", n.point(0))
	n.add(n.point(0))
	n.want(Pass, "too short a history (1 run)", n.point(0))
	n.want(Inconclusive, "", n.point(0.07))
	n.want(Regression, "", n.point(0.3))
	n.add(n.points(4, 0)...)
	n.want(Regression, "", n.point(0.1))
}

func TestANoisySeriesSaysWhatItCanShow(t *testing.T) {
	n := newNightly(t, 0.08)
	n.add(n.points(40, 0)...)
	n.noise = 0
	if c := n.want(Pass, "too noisy", n.point(0.06)); c.Metrics[0].Detectable < 15 || c.WantsRepeat() {
		t.Errorf("%+v", c)
	}
}

func TestALastingRegressionFailsUntilItIsAccepted(t *testing.T) {
	n := newNightly(t, 0.01)
	n.add(n.points(10, 0)...)
	n.add(n.points(300, 0.1)...)
	n.want(Regression, "commit c11", n.point(0.1))
	n.want(Pass, "", n.point(0))
	if levels := TrendOf(n.History, n.History.Keys()[0], nil).Metrics[0].Levels; len(levels) != 2 || levels[1].Commit != "c11" {
		t.Errorf("levels: %+v", levels)
	}
	n.accept(n.LatestLevels(nil))
	n.want(Pass, "", n.point(0.1))
	n.want(Regression, "", n.point(0.2))
	if levels, _ := n.LatestLevels(nil); len(levels) > 0 {
		t.Errorf("there is more to accept: %v", levels)
	}
}

func TestAcceptingAResultLeavesThePassingCasesAlone(t *testing.T) {
	n := newNightly(t, 0.01)
	n.add(n.points(10, 0)...)
	slow := n.point(0.2)
	n.job = "other"
	n.add(n.points(10, 0)...)
	n.accept(n.LevelsOf(sourced(slow, n.point(0)), nil))
	n.want(Pass, "", slow)
	n.job = "job"
	n.want(Pass, "", n.point(0.2))
	slow.Verdict.Valid = false
	if _, err := n.LevelsOf(sourced(slow), nil); err == nil {
		t.Error("an invalid point was accepted")
	}
}

func TestAGainBecomesTheBaseline(t *testing.T) {
	n := newNightly(t, 0.005)
	n.add(n.points(20, 0.2)...)
	n.add(n.points(2, 0)...)
	n.want(Pass, "", n.point(0.2))
	n.add(n.points(6, 0)...)
	n.want(Regression, "", n.point(0.2))
}

func TestARunIsNotItsOwnBaselineNorItsOwnRepeat(t *testing.T) {
	n := newNightly(t, 0.01)
	first := n.point(0)
	n.add(first)
	n.want(New, "no other run", first)
	n.add(n.points(10, 0)...)
	slow := n.point(0.15)
	if n.add(slow); n.want(Regression, "", slow, slow).Runs != 1 {
		t.Error("a copy counted as a repeat")
	}
}

func TestUnlikePointsHaveTheirOwnSeries(t *testing.T) {
	n := newNightly(t, 0.01)
	n.add(n.points(10, 0)...)
	for _, word := range []string{result.BasisSimulated, result.BasisFallback} {
		p := n.point(0.5)
		p.Qualify(word)
		n.want(New, "not comparable with job/load", p)
	}
	p := n.point(0.5)
	p.Provenance.GPU = "NVIDIA H200"
	n.want(New, "not comparable", p)
	p = n.point(0.5)
	p.Provenance.Image, p.Provenance.EngineVersion, p.Provenance.Hosts, p.Labels[result.LabelBranch] = "new", "2", []string{"n7"}, "feature"
	n.want(Regression, "judged against main", p)
	p.Verdict = result.Verdict{Reasons: []result.Finding{{Message: "the client was late"}}}
	n.want(Invalid, "the client was late", p)
}

func TestAChangedConfigIsNamed(t *testing.T) {
	n := newNightly(t, 0.01)
	with := func(batch string) result.Point {
		p := n.point(0)
		p.Provenance.Settings = map[string]string{"batch": batch, "tp": "8"}
		return p
	}
	n.add(with("64"), with("64"))
	n.want(Pass, "baseline's: batch: 64 -> 128", with("128"))
}

func TestThresholds(t *testing.T) {
	var ts Thresholds
	for _, text := range []string{"big-*:p99_ttft_ms=off", "big-*:*=8", "p99_*=20%", "0.03"} {
		if err := ts.Set(text); err != nil {
			t.Fatal(err)
		}
	}
	for which, want := range map[[2]string]float64{
		{"small/c1", "mean_tpot_ms"}: 0.03, {"small/c1", "p99_ttft_ms"}: 0.2, {"big-1/c1", "p99_tpot_ms"}: 0.08, {"big-1/c1", "p99_ttft_ms"}: 0,
	} {
		if got, _ := ts.of(which[0], which[1], DefaultThreshold); got != want {
			t.Errorf("%v: %v, want %v", which, got, want)
		}
	}
	for _, text := range []string{"", "0", "-5%", "100%", "NaN", "0.7", "output_througput=5%"} {
		if ts.Set(text) == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

// The figures are those of upstream's rule for daily means of 100, 110, 90 and 120.
func TestUpstreamsRule(t *testing.T) {
	n := newNightly(t, 0)
	n.Upstream = true
	n.add(n.point(0), n.point(-0.1), n.point(0.1), n.point(-0.2))
	if c := n.want(Pass, "", n.point(-0.0111)); math.Abs(c.Metrics[0].Baseline-106.42) > 0.005 {
		t.Errorf("baseline %v", c.Metrics[0].Baseline)
	}
	n.want(Regression, "", n.point(-0.0109))
	n.want(Pass, "", scaled(n.point(-0.1), "mean_tpot_ms", 3))
	n.PreMerge = true
	n.want(Pass, "", n.point(0.0421))
	n.want(Regression, "", n.point(0.0423))
	n.add(n.point(0.3))
	n.want(Pass, "excuses", n.point(0.3))
	n.day += 91
	n.want(New, "90 days", n.point(0.3))
}

func TestAnExpectedCaseMayNotBeAbsent(t *testing.T) {
	n := newNightly(t, 0.01)
	n.add(n.point(0))
	n.job = "other"
	cases := n.Judge(n.points(1, 0))
	if absent := n.Expect([]string{"*", "other", "nowhere"}, cases); len(absent) != 2 || absent[0].Case != "job/load" || absent[1].Case != "nowhere" {
		t.Errorf("%+v", absent)
	}
}

func TestCompare(t *testing.T) {
	n := newNightly(t, 0.005)
	for _, c := range []struct {
		runs    int
		loss    float64
		finding Finding
		verdict Verdict
	}{{1, 0, TooFew, Pass}, {1, 0.2, TooFew, Inconclusive}, {4, 0.1, Worsens, Regression}, {4, 0.03, Worsens, Pass}, {4, -0.1, Better, Pass}, {4, 0, Same, Pass}} {
		pair := Compare(n.points(c.runs, 0), n.points(c.runs, c.loss), nil).Cases[0]
		if d := pair.Metrics[0]; d.Finding != c.finding || pair.Verdict != c.verdict || (d.Interval == nil) != (c.runs == 1) {
			t.Errorf("%+v: %s, %+v", c, pair.Verdict, d)
		}
	}
	for fact, change := range map[string]func(*result.Point){
		"hardware": func(p *result.Point) { p.Provenance.GPU = "B200" }, "basis": func(p *result.Point) { p.Qualify(result.BasisSimulated) },
		"concurrency": func(p *result.Point) { p.Workload.Concurrency = 8 }, "model": func(p *result.Point) { p.Provenance.Model = "other" },
	} {
		b := n.points(1, 0)
		change(&b[0])
		if c := Compare(n.points(1, 0), b, nil); len(c.Cases) > 0 || !strings.Contains(c.Unpaired[0], fact) {
			t.Errorf("%s: %+v", fact, c)
		}
	}
}

func TestAnySeriesGetsAVerdictThatNoUnitChanges(t *testing.T) {
	testenv.Property(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.OneOf(rapid.Float64Range(90, 110), rapid.Float64Range(1e-6, 1e9), rapid.Just(100.0)), 2, 40).Draw(t, "values")
		judge := func(unit float64) Case {
			runs := make([][]float64, len(values))
			for i := range runs {
				for range servingMetrics {
					runs[i] = append(runs[i], unit*values[i])
				}
			}
			return judgeRuns(runs[1:], runs[:1])
		}
		a, b := judge(1), judge(1024)
		if _, err := json.Marshal(a); err != nil || a.Verdict != b.Verdict {
			t.Fatal(err, a.Verdict, b.Verdict)
		}
	})
}

// BenchmarkGate opens a history of 100,000 points and judges 100 cases.
func BenchmarkGate(b *testing.B) {
	for _, perFile := range []int{100, 1} {
		b.Run(fmt.Sprintf("points per file=%d", perFile), func(b *testing.B) {
			n := newNightly(b, 0.02)
			n.own = 0.5
			night := func() (points []result.Point) {
				for job := range 100 {
					n.job = fmt.Sprint("job", job)
					points, n.day = append(points, n.point(0)), n.day-1
				}
				n.day++
				return points
			}
			dir := n.History.Dir
			for range 1000 {
				for points := night(); len(points) > 0; points = points[perFile:] {
					n.History, _ = history.OpenToAdd(dir + "/none") // so as not to read it all each time
					n.History.Dir = dir
					n.add(points[:perFile]...)
				}
			}
			for points := night(); b.Loop(); {
				h, err := history.Open(dir)
				if err != nil {
					b.Fatal(err)
				}
				if cases := (&Gate{History: h}).Judge(points); cases[99].Metrics[0].BaselineRuns < 5 {
					b.Fatal(cases[99])
				}
			}
		})
	}
}
