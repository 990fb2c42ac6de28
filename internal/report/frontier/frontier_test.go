package frontier_test

import (
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"plateau/internal/report/frontier"
	rt "plateau/internal/report/reporttest"
	"plateau/internal/result"
	"plateau/internal/testenv"
)

func TestTheFrontierIsWhatBruteForceFinds(t *testing.T) {
	// Few values make many ties.
	value := rapid.OneOf(rapid.SampledFrom([]float64{1, 2, 3, 4, 0, -1, math.NaN(), math.Inf(1)}), rapid.Float64Range(0.5, 5))
	testenv.Property(t, func(t *rapid.T) {
		x, y := frontier.Axis{Metric: "x", Lower: rapid.Bool().Draw(t, "lower x")}, frontier.Axis{Metric: "y", Lower: rapid.Bool().Draw(t, "lower y")}
		points := make([]result.Point, rapid.IntRange(0, 40).Draw(t, "points"))
		var members, usable []int
		for i := range points {
			p := &points[i]
			p.Verdict.Valid, p.Metrics = rapid.IntRange(0, 5).Draw(t, "valid") < 5, result.Metrics{"x": value.Draw(t, "x"), "y": value.Draw(t, "y")}
			if rapid.IntRange(0, 5).Draw(t, "member") == 5 {
				continue
			}
			if members = append(members, i); p.Verdict.Valid && min(p.Metrics["x"], p.Metrics["y"]) > 0 && max(p.Metrics["x"], p.Metrics["y"]) <= 5 {
				usable = append(usable, i)
			}
		}
		lead := func(a frontier.Axis, i, j int) float64 {
			if a.Lower {
				i, j = j, i
			}
			return points[i].Metrics[a.Metric] - points[j].Metrics[a.Metric]
		}
		want := slices.DeleteFunc(slices.Clone(usable), func(i int) bool {
			return slices.ContainsFunc(usable, func(j int) bool {
				return min(lead(x, j, i), lead(y, j, i)) >= 0 && max(lead(x, j, i), lead(y, j, i)) > 0
			})
		})
		got := frontier.Of(points, members, x, y)
		if !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Fatalf("the frontier is %v, want %v", got, want)
		}
		for k := 1; k < len(got); k++ {
			if lead(x, got[k], got[k-1]) < 0 {
				t.Fatalf("%v does not run from the worst x to the best", got)
			}
		}
	})
}

func TestUnlikePointsNeverShareAFrontier(t *testing.T) {
	for name, change := range map[string]func(*result.Point){
		"simulated":         func(p *result.Point) { p.Simulated = true },
		"perfect routing":   func(p *result.Point) { p.Deployment.PerfectRouting = true },
		"another routing":   func(p *result.Point) { p.Qualify("uniform-routing") },
		"decode steps":      func(p *result.Point) { *p = rt.StepPoint("strong", 1000, 1) },
		"another model":     func(p *result.Point) { p.Provenance.Model = "org/small" },
		"another length":    func(p *result.Point) { p.Workload.ISL = "8" },
		"a shared prefix":   func(p *result.Point) { p.Workload.PrefixLen = 512 },
		"another dataset":   func(p *result.Point) { p.Workload.Dataset = "sharegpt" },
		"other hardware":    func(p *result.Point) { p.Provenance.GPU = "better" },
		"a label of series": func(p *result.Point) { p.Labels = map[string]string{"series": "tuned"} },
	} {
		points := []result.Point{rt.Point("weak", 1, 10, 10), rt.Point("strong", 1, 99, 99)}
		if marks := frontier.Marks(points, frontier.Split(points, nil)); marks[0] || !marks[1] {
			t.Fatalf("alike points are marked %v", marks)
		}
		change(&points[1])
		series := frontier.Split(points, nil)
		if marks := frontier.Marks(points, series); len(series) != 2 || !marks[0] || !marks[1] {
			t.Errorf("%s: %d series, marked %v", name, len(series), marks)
		} else if series[0].Kind == series[1].Kind && series[0].Name == series[1].Name {
			t.Errorf("%s: both series are named %q", name, series[0].Name)
		}
	}
}

func TestANameTellsOfRoutingAcrossHardware(t *testing.T) {
	points := []result.Point{rt.Point("a", 1, 1, 1), rt.Qualified(rt.Point("b", 1, 1, 1), result.BasisPerfectRouting)}
	points[1].Provenance.GPU = "other"
	series := frontier.Split(points, nil)
	if series[0].Name != "gpu engine" || series[1].Name != "other engine · perfect-routing" {
		t.Errorf("the series are named %q and %q", series[0].Name, series[1].Name)
	}
}

func TestSourcesSplitASeriesOnlyIfTheyRepeatEachOther(t *testing.T) {
	for _, c := range []struct {
		concurrencies []int
		sources       []string
		want          [][]int
	}{
		{[]int{1, 2, 1, 2}, []string{"before", "before", "after", "after"}, [][]int{{0, 1}, {2, 3}}},
		{[]int{1, 2, 4, 8}, []string{"low", "low", "high", "high"}, [][]int{{0, 1, 2, 3}}},
		{[]int{1, 2, 2}, []string{"a.json", "b.json", "c.json"}, [][]int{{0, 1, 2}}},
	} {
		var points []result.Point
		for _, n := range c.concurrencies {
			points = append(points, rt.Point("job", n, 1, 1))
		}
		var got [][]int
		for _, s := range frontier.Split(points, c.sources) {
			got = append(got, s.Members)
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%v: %s", c.sources, diff)
		}
	}
}

func TestWithoutAGPUCountTheWholeThroughputDecides(t *testing.T) {
	points := []result.Point{rt.Point("job", 1, 50, 10), rt.Point("job", 2, 40, 5), rt.Point("job", 4, 30, 20), rt.ExchangePoint("TCP", 1, 1)}
	for _, p := range points {
		delete(p.Metrics, "output_throughput_per_gpu")
	}
	listed := frontier.List(points, nil)
	want := []frontier.Listed{{Job: "job", Load: "con4", X: 30, Y: 160}, {Job: "job", Load: "con1", X: 50, Y: 80}}
	if len(listed) != 1 || listed[0].Y != "output_throughput" || !slices.Equal(listed[0].Frontier, want) {
		t.Errorf("got %+v", listed)
	}
}
