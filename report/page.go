package report

import (
	"cmp"
	_ "embed" // for the page's template and style sheet
	"fmt"
	"html/template"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/chart"
)

var (
	//go:embed page.tmpl
	pageText string
	//go:embed page.css
	pageStyle string
)

// mostHistograms keeps the page of a deep model light.
const mostHistograms = 48

// HTML returns one page that has no scripts and loads nothing. Its styles touch
// only itself, so it is also how a notebook shows a report.
func (r *Report) HTML() string {
	var worst struct{ Alone, Cumulative float64 }
	for _, l := range r.Layers {
		worst.Alone, worst.Cumulative = max(worst.Alone, l.Alone), max(worst.Cumulative, l.Cumulative)
	}
	page := template.Must(template.New("").Funcs(template.FuncMap{
		"percent": percent, "size": size, "count": count, "shape": shape,
		"bits": (*Layer).bits, "join": strings.Join,
		"errorPlot": errorPlot, "graphPlot": graphPlot, "histogram": histogram,
		"curves": func(history map[string][]float64) template.HTML { return template.HTML(chart.Curves(history)) },
		"next":   func(i int) int { return i + 1 },
		"part":   func(x, whole float64) string { return fmt.Sprintf("%.1f", 100*x/cmp.Or(whole, 1)) },
		"share":  func(n, total int) float64 { return float64(n) / float64(max(total, 1)) },
		// Mistakes are rarer than right answers, and must show all the same.
		"shade": func(share float64) string { return fmt.Sprintf("%.2f", min(3*share, 0.75)) },
	}).Parse(pageText))

	var b strings.Builder
	fields := map[string]any{
		"R": r, "Style": template.CSS(pageStyle), "Scores": r.scores(),
		"Worst": worst, "Drawn": r.noisiest(mostHistograms),
	}
	if err := page.Execute(&b, fields); err != nil {
		return "<pre>" + template.HTMLEscapeString(err.Error()) + "</pre>" // only if the fields were spoiled
	}
	return b.String()
}

// noisiest returns, by index, up to n of the layers that add the most error.
func (r *Report) noisiest(n int) map[int]*Layer {
	order := make([]int, len(r.Layers))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(r.Layers[b].Alone, r.Layers[a].Alone) })
	chosen := map[int]*Layer{}
	for _, i := range order[:min(n, len(order))] {
		chosen[i] = r.Layers[i]
	}
	return chosen
}
