package chart

import (
	"image/color"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The colours, which people with any kind of colour vision can tell apart.
var (
	Blue   = color.RGBA{0x2a, 0x78, 0xb8, 0xff}
	Orange = color.RGBA{0xe6, 0x8a, 0x1e, 0xff}
	Ink    = color.RGBA{0x33, 0x3d, 0x49, 0xff}
	Faint  = color.RGBA{0xe3, 0xe7, 0xec, 0xff}
)

// New returns an empty plot with light axes.
func New() *plot.Plot {
	p := plot.New()
	p.BackgroundColor = nil
	styles := []*text.Style{&p.Title.TextStyle, &p.Legend.TextStyle}
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Color, axis.Tick.Color, axis.Padding, axis.Tick.Length = color.Gray{0xaa}, color.Gray{0xaa}, 0, 4
		axis.Label.Padding = 4
		styles = append(styles, &axis.Label.TextStyle, &axis.Tick.Label)
	}
	for _, s := range styles {
		s.Font.Variant, s.Font.Size, s.Color = "Sans", 9, Ink
	}
	p.Title.TextStyle.Font.Size, p.Title.Padding = 10, 6
	p.Legend.Top, p.Legend.ThumbnailWidth, p.Legend.Padding = true, 12, 3
	return p
}

// Grid returns faint horizontal lines.
func Grid() plot.Plotter { return &plotter.Grid{Horizontal: draw.LineStyle{Color: Faint, Width: 0.75}} }

// Line returns a line through values at 1, 2, 3 and so on, with dots if they are few.
func Line(values []float64, c color.Color) (*plotter.Line, *plotter.Scatter) {
	var points plotter.XYs
	for i, v := range values {
		points = append(points, plotter.XY{X: float64(i + 1), Y: v})
	}
	dots := &plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Color: c, Radius: 2, Shape: draw.CircleGlyph{}}}
	if len(points) > 60 {
		dots.XYs = points[:1]
	}
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: c, Width: 1.5}}, dots
}

// Counting marks whole numbers from 1 on an axis, at most so many.
type Counting int

// Ticks implements [plot.Ticker].
func (most Counting) Ticks(_, hi float64) (ticks []plot.Tick) {
	step := 1
	for i := 0; hi/float64(step) > float64(most); i++ {
		step = []int{2, 5, 10}[i%3] * int(math.Pow10(i/3))
	}
	for n := step; float64(n) <= hi; n += step {
		ticks = append(ticks, plot.Tick{Value: float64(n), Label: strconv.Itoa(n)})
	}
	return ticks
}

// SVG draws a plot of a size in points.
func SVG(p *plot.Plot, width, height vg.Length) string {
	canvas := vgsvg.New(width, height)
	p.Draw(draw.Crop(draw.New(canvas), 2, -6, 2, -4))
	var file strings.Builder
	_, _ = canvas.WriteTo(&file) // a strings.Builder does not fail
	_, element, _ := strings.Cut(file.String(), "<svg")
	// Text is laid out in Liberation Sans, whose letters are as wide as these fonts'.
	const font = "font-family:Liberation Sans"
	return "<svg" + strings.ReplaceAll(element, font, font+",Arial,Helvetica,sans-serif")
}

// Curves draws a plot for each metric of a training run. As in Keras, those of
// the validation split have names that start with "val_".
func Curves(history map[string][]float64) string {
	metrics := map[string]bool{}
	for name, values := range history {
		if len(values) > 0 {
			metrics[strings.TrimPrefix(name, "val_")] = true
		}
	}
	var all strings.Builder
	for _, metric := range slices.Sorted(maps.Keys(metrics)) {
		p := New()
		p.Title.Text, p.X.Label.Text, p.X.Tick.Marker = metric, "epoch", Counting(10)
		p.Add(Grid())
		add := func(label string, values []float64, c color.Color) {
			if len(values) > 0 {
				line, dots := Line(values, c)
				p.Add(line, dots)
				p.Legend.Add(label, line)
			}
		}
		add("training", history[metric], Blue)
		add("validation", history["val_"+metric], Orange)
		p.Legend.Top = !strings.HasSuffix(metric, "accuracy") && !strings.HasSuffix(metric, "auc")
		margin := (p.Y.Max - p.Y.Min) / 10
		p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0.7, p.X.Max+0.3, p.Y.Min-margin, p.Y.Max+margin
		all.WriteString(SVG(p, 330, 200))
	}
	return all.String()
}
