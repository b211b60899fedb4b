package report

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/go-qat/qat/internal/display"
)

// String returns the report as tables for a terminal.
func (r *Report) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "Model %q for the %s target, on %s samples\n\n", r.Name, r.Target, count(r.Samples))
	scores := r.scores()
	if scores != nil {
		table := display.Table{{"", "Float", "Integer", "Change"}}
		for _, s := range scores {
			table = append(table, []string{s.Name, s.Format(s.Float), s.Format(s.Integer), s.Change()})
		}
		fmt.Fprintln(&b, table)
	}
	table := display.Table{
		{"Layer", "Op", "Output", "Bits", "Alone", "Cumulative", "Clipped", "Headroom", "Flash", "RAM", "M4", "M55"},
	}
	for _, l := range r.Layers {
		headroom, flash := "", ""
		if l.AccumulatorBits > 0 {
			headroom = fmt.Sprint(l.Headroom, " bits")
		}
		if l.Weights > 0 {
			flash = size(l.WeightBytes)
		}
		table = append(table, []string{
			l.Name, l.Op, shape(l.Shape), l.bits(),
			percent(l.Alone), percent(l.Cumulative), percent(l.Clipped), headroom, flash, size(l.OutputBytes),
			count(l.M4Cycles), count(l.M55Instructions),
		})
	}
	fmt.Fprint(&b, table)
	for _, f := range r.Outputs {
		fmt.Fprintf(&b, "Output %q: %v\n", f.Output, f)
	}
	fmt.Fprintf(&b, "%s MACs; as C on a Cortex-M4, %s of flash and %s of peak RAM\n",
		count(r.MACs), size(r.Flash), size(r.RAM))
	fmt.Fprintf(&b, "About %s cycles on a Cortex-M4, and %s instructions on an M55\n",
		count(r.M4Cycles), count(r.M55Instructions))
	for i, a := range r.Advice {
		fmt.Fprintf(&b, "\n%d. %s\n   %s\n   %s\n", i+1, a.Change, a.Why, a.How)
	}
	for _, note := range r.Notes {
		fmt.Fprintf(&b, "\n%s\n", note)
	}
	return b.String()
}

// bits returns the widths of the weights and of the output, as in "w4 a8".
func (l *Layer) bits() string {
	if !l.learned {
		return fmt.Sprint("a", l.OutputBits)
	}
	return fmt.Sprintf("w%d a%d", l.WeightBits, l.OutputBits)
}

func (s score) isShare() bool { return strings.HasSuffix(s.Name, "accuracy") }

// Format prints a value of the metric.
func (s score) Format(v float64) string {
	if s.isShare() {
		return fmt.Sprintf("%.2f%%", 100*v)
	}
	return fmt.Sprintf("%.4g", v)
}

// Change prints the difference between the models.
func (s score) Change() string {
	if s.isShare() {
		return fmt.Sprintf("%+.2f", 100*(s.Integer-s.Float))
	}
	return fmt.Sprintf("%+.3g", s.Integer-s.Float)
}

func percent(share float64) string {
	switch {
	case share < 1e-7: // float32's own rounding
		return "0"
	case share < 1e-4:
		return "<0.01%"
	case share < 0.01:
		return fmt.Sprintf("%.2f%%", 100*share)
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

func size(bytes int) string { return humanize.IBytes(uint64(bytes)) }

func count(n int) string { return humanize.Comma(int64(n)) }

func shape(sizes []int) string {
	var parts []string
	for _, n := range sizes {
		parts = append(parts, strconv.Itoa(n))
	}
	return strings.Join(parts, "×")
}
