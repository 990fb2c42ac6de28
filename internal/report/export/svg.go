package export

import (
	"encoding/xml"
	"fmt"
	"image"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"plateau/internal/report"
	"plateau/internal/report/frontier"
	"plateau/internal/result"
	"plateau/internal/results"
)

// The measures of a panel, in pixels.
const (
	svgWidth              = 860
	plotLeft, plotRight   = 96, svgWidth - 32
	plotTop, plotBottom   = 56, 456
	legendTop, legendLine = plotBottom + 84, 20
)

// With more series than this, names would cover the lines.
const mostLabelledSeries = 3

var palette = []string{"#2563eb", "#e8710a", "#0d9467", "#c9308c", "#7c4dde", "#0a9bb8", "#a88400", "#d4382f", "#5f8f12", "#68758c"}

// SVG draws the frontiers on their usual axes, with a panel for each kind of point that has one.
func SVG(w io.Writer, set *results.Set) error {
	points := set.Plain()
	var body strings.Builder
	height := 0
	for _, series := range frontier.GroupBy(frontier.Split(points, set.SourceNames()), func(s frontier.Series) string { return s.Kind }) {
		if p := newPanel(points, series); len(p.series) > 0 {
			fmt.Fprintf(&body, "<g transform=\"translate(0 %d)\">\n", height)
			height += p.draw(&body)
			body.WriteString("</g>\n")
		}
	}
	if height == 0 {
		height = 2 * plotTop
		label(&body, svgWidth/2, plotTop, `text-anchor="middle"`, "No valid point has the figures for a frontier.")
	}
	_, err := fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img" font-family="Helvetica, Arial, sans-serif" font-size="12" fill="#5c6575">
<title>Frontier</title>
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, svgWidth, height, body.String())
	return err
}

// panel is the chart of one kind.
type panel struct {
	points []result.Point
	// series have only the members that can be drawn, and leftOut counts the others.
	series  []frontier.Series
	leftOut int
	x, y    scale
	// labels are the boxes that points' names have taken.
	labels []image.Rectangle
}

// scale runs from zero to a round number of steps.
type scale struct {
	frontier.Axis
	step     float64
	steps    int
	from, to float64 // pixels
}

func newPanel(points []result.Point, series []frontier.Series) *panel {
	var all []int
	for _, s := range series {
		all = append(all, s.Members...)
	}
	x, y := frontier.Usual(points, all)
	undrawn := func(i int) bool { return !points[i].Verdict.Valid || !x.Has(&points[i]) || !y.Has(&points[i]) }
	drawn := slices.DeleteFunc(slices.Clone(all), undrawn)
	p := &panel{points: points, leftOut: len(all) - len(drawn)}
	for _, s := range series {
		if s.Members = slices.DeleteFunc(s.Members, undrawn); len(s.Members) > 0 {
			p.series = append(p.series, s)
		}
	}
	p.x, p.y = p.fit(x, drawn, plotLeft, plotRight), p.fit(y, drawn, plotBottom, plotTop)
	return p
}

func (p *panel) fit(axis frontier.Axis, members []int, from, to float64) scale {
	const mostSteps = 8
	largest := 1e-9
	for _, i := range members {
		largest = max(largest, p.points[i].Metrics[axis.Metric])
	}
	step := math.Pow10(int(math.Floor(math.Log10(largest / mostSteps))))
	factors := []float64{1, 2, 5, 10, 20}
	step *= factors[slices.IndexFunc(factors, func(factor float64) bool { return largest/step/factor < mostSteps })]
	return scale{axis, step, int(largest/step) + 1, from, to}
}

func (s scale) at(value float64) float64 {
	return s.from + (s.to-s.from)*(value/s.step)/float64(s.steps)
}

func (s scale) tick(i int) (pixel float64, text string) {
	value := float64(i) * s.step
	return s.at(value), strconv.FormatFloat(value, 'g', 9, 64)
}

// draw returns the height that it used.
func (p *panel) draw(w io.Writer) int {
	p.drawAxes(w)
	var contests, notes []string
	for i, s := range p.series {
		color, dashes, name := palette[i%len(palette)], "none", s.Name
		if p.points[s.Members[0]].Simulated {
			dashes, name, notes = "6 4", name+" (simulated)", []string{"Simulated figures predict no hardware."}
		}
		p.drawSeries(w, s, color, dashes)
		line := float64(legendTop + i*legendLine)
		fmt.Fprintf(w, "<circle cx=\"%d\" cy=\"%g\" r=\"5\" fill=\"%s\"/>\n", plotLeft+5, line-4, color)
		label(w, plotLeft+16, line, `fill="#171b24"`, name)
		contests = append(contests, frontier.Join(" · ", s.Model, s.Lengths))
	}
	title := report.Kinds[p.series[0].Kind] + " frontier"
	if contests = slices.Compact(contests); len(contests) == 1 {
		title = frontier.Join(": ", title, contests[0])
	}
	label(w, plotLeft, plotTop-24, `font-size="17" font-weight="bold" fill="#171b24"`, title)
	if p.leftOut > 0 {
		notes = append(notes, "Left out as invalid or for lack of these figures: "+report.Count(p.leftOut, "point")+".")
	}
	bottom := legendTop + len(p.series)*legendLine
	label(w, plotLeft, float64(bottom+4), "", strings.Join(notes, " "))
	return bottom + legendLine
}

func (p *panel) drawAxes(w io.Writer) {
	const title, middle = `text-anchor="middle" font-size="13" font-weight="bold" fill="#171b24"`, `text-anchor="middle"`
	for i := range p.x.steps + 1 {
		x, text := p.x.tick(i)
		fmt.Fprintf(w, "<path d=\"M%.1f %dV%d\" stroke=\"#e6e9ef\"/>\n", x, plotTop, plotBottom)
		label(w, x, plotBottom+17, middle, text)
	}
	for i := range p.y.steps + 1 {
		y, text := p.y.tick(i)
		fmt.Fprintf(w, "<path d=\"M%d %.1fH%d\" stroke=\"#e6e9ef\"/>\n", plotLeft, y, plotRight)
		label(w, plotLeft-8, y+4, `text-anchor="end"`, text)
	}
	label(w, (plotLeft+plotRight)/2, plotBottom+39, title, p.x.Title)
	label(w, (plotLeft+plotRight)/2, plotBottom+55, middle, p.x.Formula)
	const upright = ` transform="rotate(-90)"`
	label(w, -(plotTop+plotBottom)/2, 20, title+upright, p.y.Title)
	label(w, -(plotTop+plotBottom)/2, 36, middle+upright, p.y.Formula)
}

func (p *panel) drawSeries(w io.Writer, s frontier.Series, color, dashes string) {
	at := func(i int) (x, y float64) {
		return p.x.at(p.points[i].Metrics[p.x.Metric]), p.y.at(p.points[i].Metrics[p.y.Metric])
	}
	front := frontier.Of(p.points, s.Members, p.x.Axis, p.y.Axis)
	fmt.Fprintf(w, "<polyline fill=\"none\" stroke=\"%s\" stroke-width=\"2\" stroke-dasharray=\"%s\" points=\"", color, dashes)
	for _, i := range front {
		x, y := at(i)
		fmt.Fprintf(w, "%.1f,%.1f ", x, y)
	}
	fmt.Fprintln(w, `"/>`)
	for _, i := range s.Members {
		x, y := at(i)
		point, look := &p.points[i], `r="3.5" opacity="0.4"`
		if slices.Contains(front, i) {
			look = `r="5" stroke="#fff"`
			if len(p.series) <= mostLabelledSeries {
				p.name(w, point, x, y)
			}
		}
		hover := strings.Join(append([]string{point.Job, point.Load}, report.Topology(point.Deployment)...), "\n")
		fmt.Fprintf(w, "<circle cx=\"%.1f\" cy=\"%.1f\" %s fill=\"%s\"><title>%s</title></circle>\n", x, y, look, color, xmlText(hover))
	}
}

// name says which deployment a point is, where there is room, since a picture may be seen without a pointer.
func (p *panel) name(w io.Writer, point *result.Point, x, y float64) {
	const letter, height = 6, 12 // pixels, roughly
	text := point.Job
	if n := point.Workload.Concurrency; n > 0 {
		text += fmt.Sprintf(" at %d", n)
	}
	width := letter * utf8.RuneCountInString(text)
	box := image.Rect(0, -height, width, 0).Add(image.Pt(min(int(x)+7, svgWidth-width), int(y)-7))
	if box.Min.X > plotLeft && !slices.ContainsFunc(p.labels, box.Overlaps) {
		p.labels = append(p.labels, box)
		label(w, float64(box.Min.X), float64(box.Max.Y), `font-size="11"`, text)
	}
}

func label(w io.Writer, x, y float64, attributes, text string) {
	fmt.Fprintf(w, "<text x=\"%.1f\" y=\"%.1f\" %s>%s</text>\n", x, y, attributes, xmlText(text))
}

func xmlText(text string) string {
	var escaped strings.Builder
	_ = xml.EscapeText(&escaped, []byte(text)) // a Builder cannot fail
	return escaped.String()
}
