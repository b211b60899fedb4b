package quantizers

import (
	"fmt"

	"github.com/go-qat/qat/internal/display"
)

// HTML returns a table of the first values, each with the real number that it
// stands for and a column for each channel. That is how a notebook shows x.
func (x FixedPoint) HTML() string {
	if err := x.Validate(); err != nil {
		return display.Table{}.HTML("FixedPoint: " + err.Error())
	}
	const most = 12
	channels, reals := max(x.channels(), 1), x.Float32()
	rows, columns := min(len(reals)/channels, most), min(channels, most)
	table := make(display.Table, rows+1)
	for c := range columns {
		table[0] = append(table[0], fmt.Sprintf("× 2^%d", -entry(x.FracBits, c)))
		for row := range rows {
			table[row+1] = append(table[row+1], fmt.Sprintf("%d (%v)", x.Values[row*channels+c], reals[row*channels+c]))
		}
	}
	caption := fmt.Sprintf("FixedPoint of shape %v with %d value bits", x.Shape, x.ValueBits)
	if rows*columns < len(reals) {
		caption += fmt.Sprintf(": %d of %d values", rows*columns, len(reals))
	}
	return table.HTML(caption)
}
