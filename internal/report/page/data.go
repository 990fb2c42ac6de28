package page

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"slices"

	"github.com/klauspost/compress/gzip"

	"plateau/internal/report"
	"plateau/internal/report/frontier"
	"plateau/internal/result"
)

// data is what the script reads; web/script/data.js has the same types.
type data struct {
	Kinds  []kind            `json:"kinds,omitempty"`
	Points []row             `json:"points,omitempty"`
	Series []frontier.Series `json:"series,omitempty"`
	// Details has the rest of each point, for BlockSize points at a time.
	Details   []packed  `json:"details"`
	BlockSize int       `json:"block_size"`
	Ranks     []float64 `json:"ranks"`
	// Missing names the loads that a run planned and has no point of.
	Missing []string `json:"missing,omitempty"`

	// History is a []trend, and Comparison a comparison.
	History    packed `json:"history,omitempty"`
	Comparison packed `json:"comparison,omitempty"`
}

// packed is JSON under gzip.
type packed []byte

func pack(value any) (packed, error) {
	var small bytes.Buffer
	compressor := gzip.NewWriter(&small)
	err := errors.Join(json.NewEncoder(compressor).Encode(value), compressor.Close())
	return small.Bytes(), err
}

type kind struct {
	Kind    string          `json:"kind"`
	Title   string          `json:"title"`
	Columns []report.Column `json:"columns,omitempty"`
	Plane   *frontier.Plane `json:"plane,omitempty"`
	// Metrics names the figures in each row of this kind.
	Metrics []string `json:"metrics"`
}

// row is as much of a point as the charts and the table need.
type row struct {
	Source      string           `json:"source"`
	Job         string           `json:"job"`
	Load        string           `json:"load"`
	Kind        string           `json:"kind"`
	Topology    []string         `json:"topology,omitempty"`
	GPUs        int              `json:"gpus,omitempty"`
	Concurrency int              `json:"concurrency,omitempty"`
	Rate        float64          `json:"rate,omitempty"`
	Simulated   bool             `json:"simulated,omitempty"`
	Assumed     bool             `json:"assumed,omitempty"`
	Invalid     bool             `json:"invalid,omitempty"`
	Reasons     []result.Finding `json:"reasons,omitempty"`
	Warnings    int              `json:"warnings,omitempty"`
	Figures     []*float64       `json:"figures"`
	// Marked is set on its series' frontier, on the usual axes. OnSeries and OnJob have a bit for each pair of axes on which
	// the point is on that frontier: the place of x times the number of y axes, plus the place of y.
	Marked   bool      `json:"marked,omitempty"`
	OnSeries int       `json:"on_series,omitempty"`
	OnJob    int       `json:"on_job,omitempty"`
	Exchange *exchange `json:"exchange,omitempty"`
}

func (r *Report) data(points []result.Point) (*data, error) {
	sources := r.SourceNames()
	d := &data{Series: frontier.Split(points, sources), BlockSize: blockSize, Ranks: result.SketchRanks}
	all := make([]*result.Point, len(points))
	for i := range all {
		all[i] = &points[i]
	}
	metrics := map[string][]string{}
	for _, ofKind := range frontier.GroupBy(all, func(p *result.Point) string { return p.Kind }) {
		k := kindOf(ofKind)
		d.Kinds, metrics[k.Kind] = append(d.Kinds, k), k.Metrics
	}
	for i, marked := range frontier.Marks(points, d.Series) {
		d.Points = append(d.Points, rowOf(&points[i], metrics[points[i].Kind]))
		d.Points[i].Source, d.Points[i].Marked = sources[i], marked
	}
	for _, s := range d.Series {
		markFrontiers(points, s.Members, func(i, bit int) { d.Points[i].OnSeries |= bit })
		for _, job := range frontier.GroupBy(s.Members, func(i int) string { return points[i].Job }) {
			markFrontiers(points, job, func(i, bit int) { d.Points[i].OnJob |= bit })
		}
	}
	var errs [4]error
	if c := r.compare(points); c != nil {
		d.Comparison, errs[0] = pack(c)
	}
	if r.History != nil {
		d.History, errs[1] = pack(trends(&r.Gate, points))
	}
	d.Missing, errs[2] = report.Missing(r.Runs)
	d.Details, errs[3] = r.details()
	return d, errors.Join(errs[:]...)
}

func kindOf(points []*result.Point) kind {
	name := points[0].Kind
	k := kind{Kind: name, Title: cmp.Or(report.Kinds[name], name), Columns: report.Columns(points), Plane: frontier.PlaneOf(name), Metrics: []string{}}
	for _, c := range k.Columns {
		k.Metrics = append(k.Metrics, c.Metric)
	}
	if k.Plane != nil {
		for _, axis := range slices.Concat(k.Plane.X, k.Plane.Y) {
			k.Metrics = append(k.Metrics, axis.Metric)
		}
	}
	if name == result.KindA2A {
		k.Metrics = append(k.Metrics, "median_dispatch_us", "median_combine_us")
	}
	slices.Sort(k.Metrics)
	k.Metrics = slices.Compact(k.Metrics)
	return k
}

func rowOf(p *result.Point, metrics []string) row {
	r := row{
		Job: p.Job, Load: p.Load, Kind: p.Kind, Topology: report.Topology(p.Deployment), Concurrency: p.Workload.Concurrency, Rate: p.Workload.Rate,
		Simulated: p.Simulated, Assumed: p.Steps != nil && p.Steps.Acceptance.Assumed, Exchange: exchangeOf(p),
		Invalid: !p.Verdict.Valid, Reasons: p.Verdict.Reasons, Warnings: len(p.Verdict.Warnings), Figures: figuresOf(p.Metrics, metrics, figureDigits),
	}
	if p.Deployment != nil {
		r.GPUs = p.Deployment.GPUs
	}
	return r
}

// figuresOf has nil for a metric that was not measured.
func figuresOf(metrics result.Metrics, names []string, digits int) []*float64 {
	figures := make([]*float64, len(names))
	for i, name := range names {
		if value, measured := metrics[name]; measured {
			figures[i] = new(result.Rounded(value, digits))
		}
	}
	return figures
}

func markFrontiers(points []result.Point, members []int, mark func(point, bit int)) {
	plane, bit := frontier.PlaneOf(points[members[0]].Kind), 1
	for _, x := range plane.X {
		for _, y := range plane.Y {
			for _, i := range frontier.Of(points, members, x, y) {
				mark(i, bit)
			}
			bit <<= 1
		}
	}
}

// The significant digits that a page keeps: of a row's figures, which limits are tested on, of the other
// metrics, and of values that are only drawn.
const (
	figureDigits = 6
	metricDigits = 5
	curveDigits  = 4
)
