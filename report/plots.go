package report

import (
	"fmt"
	"html/template"
	"image/color"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg/draw"

	"github.com/go-qat/qat/internal/chart"
)

// errorPlot draws each layer's own error as a bar, divided by its cause, under the
// line of the cumulative error.
func errorPlot(all []*Layer) template.HTML {
	var alone, weights, cumulative []float64
	for _, l := range all {
		alone, weights = append(alone, 100*l.Alone), append(weights, 100*l.Alone*l.WeightShare)
		cumulative = append(cumulative, 100*l.Cumulative)
	}
	p := chart.New()
	line, dots := chart.Line(cumulative, chart.Ink)
	whole, part := bars(alone, chart.Blue), bars(weights, chart.Orange)
	p.Add(chart.Grid(), whole, part, line, dots)
	p.X.Label.Text, p.Y.Label.Text = "layer, numbered as in the table", "error, %"
	p.X.Tick.Marker = chart.Counting(36)
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0.4, float64(len(all))+0.6, 0, max(1.08*p.Y.Max, 0.01)
	return template.HTML(chart.SVG(p, 810, 210))
}

// bars stand at 1, 2, 3 and so on.
func bars(heights []float64, fill color.Color) *plotter.Histogram {
	h := &plotter.Histogram{FillColor: fill, LineStyle: draw.LineStyle{Color: color.Transparent}}
	for i, height := range heights {
		h.Bins = append(h.Bins, plotter.HistogramBin{Min: float64(i) + 0.65, Max: float64(i) + 1.35, Weight: height})
	}
	return h
}

// histogram draws a layer's results over the band of its range. Heights are
// logarithmic, so that the few values that are clipped show.
func histogram(l *Layer) template.HTML {
	const bins = 64
	lo, hi := float64(min(l.Min, l.values.Min)), float64(max(l.Max, l.values.Max))
	width := max(hi-lo, math.SmallestNonzeroFloat32) / bins
	counts := make([]float64, bins)
	for centre, n := range l.values.Bins() {
		counts[min(max(int((centre-lo)/width), 0), bins-1)] += n
	}
	// A bin is drawn as clipped only if it lies wholly outside the range.
	kept, clipped := make(plotter.XYs, bins+1), make(plotter.XYs, bins+1)
	for i, n := range append(counts, 0) {
		x := lo + float64(i)*width
		kept[i].X, clipped[i].X = x, x
		if x >= float64(l.Max) || x+width <= float64(l.Min) {
			clipped[i].Y = math.Log1p(n)
		} else {
			kept[i].Y = math.Log1p(n)
		}
	}
	top := 1.1 * max(math.Log1p(slices.Max(counts)), 1)
	p := chart.New()
	p.Add(
		area(plotter.XYs{{X: float64(l.Min), Y: top}, {X: float64(l.Max), Y: top}}, chart.Faint),
		area(kept, chart.Blue), area(clipped, chart.Orange),
	)
	p.HideY()
	p.Y.Min, p.X.Min, p.X.Max, p.X.Tick.Marker = 0, lo-2*width, hi+2*width, plot.TickerFunc(roundTicks)
	return template.HTML(chart.SVG(p, 190, 84))
}

// roundTicks marks a few round numbers, zero among them.
func roundTicks(lo, hi float64) (ticks []plot.Tick) {
	step := math.Pow10(int(math.Floor(math.Log10((hi - lo) / 5))))
	for i := 0; (hi-lo)/step > 5; i++ {
		step *= []float64{2, 2.5, 2}[i%3]
	}
	for n := int(math.Ceil(lo / step)); float64(n)*step <= hi; n++ {
		ticks = append(ticks, plot.Tick{Value: float64(n) * step, Label: fmt.Sprintf("%.4g", float64(n)*step)})
	}
	return ticks
}

func area(steps plotter.XYs, fill color.Color) plot.Plotter {
	return &plotter.Line{XYs: steps, StepStyle: plotter.PostStep, FillColor: fill}
}

// The drawing of the graph stands beside the table of layers, a node to a row.
const (
	rowHeight  = 26 // as in the style sheet
	trackWidth = 9
	mostTracks = 12
)

// graphPlot joins each layer to those that it reads. An edge that passes other
// layers takes the nearest track that is free.
func graphPlot(all []*Layer) template.HTML {
	type edge struct{ from, to, track int }
	var edges []edge
	var busy [mostTracks]int // the row down to which each track is taken
	tracks := 0
	for to, l := range all {
		for _, from := range slices.Backward(slices.Sorted(slices.Values(l.Inputs))) {
			e := edge{from, to, 0}
			if from < to-1 {
				free := slices.IndexFunc(busy[:mostTracks-1], func(row int) bool { return row <= from })
				e.track = (free+mostTracks)%mostTracks + 1
				busy[e.track-1] = to
			}
			edges, tracks = append(edges, e), max(tracks, e.track)
		}
	}
	spine := 10 + trackWidth*tracks
	y := func(row int) int { return rowHeight*row + rowHeight/2 }
	svg := fmt.Appendf(nil, `<svg role="img" aria-label="The graph of layers" width="%d" height="%d">`,
		spine+10, rowHeight*len(all))
	for _, e := range edges {
		dx, top, bottom := trackWidth*e.track, y(e.from), y(e.to)
		svg = fmt.Appendf(svg, `<path d="M%d %d q%d 2 %d 13 V%d q0 11 %d 13"/>`, spine, top, -dx, -dx, bottom-13, dx)
	}
	for row, l := range all {
		class := ""
		if l.learned {
			class = "weighted"
		}
		svg = fmt.Appendf(svg, `<circle cx="%d" cy="%d" r="4.5" class="%s"/>`, spine, y(row), class)
	}
	return template.HTML(append(svg, "</svg>"...))
}
