package frontier

import (
	"slices"

	"plateau/internal/result"
)

// Axis is a metric as a chart shows it.
type Axis struct {
	Metric  string `json:"metric"`
	Title   string `json:"title"`
	Unit    string `json:"unit"`
	Formula string `json:"formula"`
	// Lower is set where less is better.
	Lower bool `json:"lower"`
	// Priced names the tokens of a rate per GPU, which a price turns into a cost.
	Priced string `json:"priced,omitempty"`
}

// Plane is the choice of axes for one kind of point, the usual ones first: x is what one user gets, and
// y what the hardware yields. Kinds share no plane, since a decode step is not a token.
type Plane struct {
	Kind string `json:"kind"`
	X    []Axis `json:"x"`
	Y    []Axis `json:"y"`
}

// Planes has the kinds of point that have a frontier.
var Planes = []Plane{{
	Kind: result.KindServing,
	X: []Axis{
		{Metric: "output_throughput_per_user", Title: "Tokens/s per user", Unit: "tok/s", Formula: "1000 ÷ mean TPOT in ms"},
		{Metric: "mean_e2el_ms", Title: "Mean end-to-end latency", Unit: "ms", Formula: "mean of (last token − request sent)", Lower: true},
		{Metric: "p99_ttft_ms", Title: "p99 TTFT", Unit: "ms", Formula: "99th percentile of (first token − request sent)", Lower: true},
		{Metric: "mean_ttft_ms", Title: "Mean TTFT", Unit: "ms", Formula: "mean of (first token − request sent)", Lower: true},
	},
	Y: []Axis{
		{Metric: "output_throughput_per_gpu", Title: "Output tokens/s per GPU", Unit: "tok/s", Formula: "output tokens ÷ duration ÷ all GPUs", Priced: "output tokens"},
		{Metric: "total_token_throughput_per_gpu", Title: "Total tokens/s per GPU", Unit: "tok/s", Formula: "(input + output tokens) ÷ duration ÷ all GPUs", Priced: "total tokens"},
		{Metric: "output_throughput", Title: "Output tokens/s in all", Unit: "tok/s", Formula: "output tokens ÷ duration"},
	},
}, {
	Kind: result.KindGenOnly,
	X: []Axis{
		{Metric: "token_equivalent_throughput_per_user", Title: "Token-equivalents/s per user", Unit: "tok/s", Formula: "acceptance length ÷ mean step time"},
		{Metric: "mean_step_time_ms", Title: "Mean step time", Unit: "ms", Formula: "mean of the full-batch decode steps kept", Lower: true},
	},
	Y: []Axis{
		{
			Metric: "token_equivalent_output_throughput_per_gen_gpu", Title: "Token-equivalents/s per decode GPU", Unit: "tok/s",
			Formula: "concurrency × acceptance length ÷ mean step time ÷ decode GPUs", Priced: "token-equivalents, decode GPUs only",
		},
		{Metric: "decode_step_throughput_per_gen_gpu", Title: "Decode steps/s per decode GPU", Unit: "steps/s", Formula: "concurrency ÷ mean step time ÷ decode GPUs"},
	},
}}

// PlaneOf finds a kind's plane, and is nil if the kind has no frontier.
func PlaneOf(kind string) *Plane {
	if i := slices.IndexFunc(Planes, func(p Plane) bool { return p.Kind == kind }); i >= 0 {
		return &Planes[i]
	}
	return nil
}

// Usual picks for some points of one kind the first x and the first y that any of them has.
func Usual(points []result.Point, members []int) (x, y Axis) {
	first := func(axes []Axis) Axis {
		return axes[max(slices.IndexFunc(axes, func(a Axis) bool { return a.AnyHas(points, members) }), 0)]
	}
	plane := PlaneOf(points[members[0]].Kind)
	return first(plane.X), first(plane.Y)
}

// Has reports whether a point has a place on the axis.
func (a Axis) Has(p *result.Point) bool {
	value := p.Metrics[a.Metric]
	return value > 0 && value <= 1e300 // an axis needs room above it
}

// AnyHas reports whether any member has a place on the axis.
func (a Axis) AnyHas(points []result.Point, members []int) bool {
	return slices.ContainsFunc(members, func(i int) bool { return a.Has(&points[i]) })
}

func (a Axis) merit(p *result.Point) float64 {
	if a.Lower {
		return -p.Metrics[a.Metric]
	}
	return p.Metrics[a.Metric]
}
