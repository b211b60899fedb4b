package data

import (
	"cmp"
	"fmt"
	"slices"
)

// windows returns the first row of each window. None spans a change of class.
func (o *opener) windows(rows *csvRows, path string) ([]int, error) {
	if rows.count < o.Window {
		return nil, fmt.Errorf("a window needs %d consecutive rows, and there are only %d", o.Window, rows.count)
	}
	var classes [][]float32
	guessed := false
	for i, l := range rows.labels {
		regression, known := o.isRegression(i, len(rows.labels))
		if l.named || !regression && !slices.ContainsFunc(l.values, isFraction) {
			classes = append(classes, l.values)
			guessed = guessed || !l.named && !known
		}
	}
	stride := cmp.Or(o.Stride, o.Window)
	starts, all := windowStarts(rows.count, classes, o.Window, stride), (rows.count-o.Window)/stride+1
	switch {
	case guessed && 2*len(starts) < all:
		return nil, fmt.Errorf("the labels are whole numbers, but change within %d of the %d windows; "+
			"if they are measurements, give the model a loss for regression, "+
			"and if they are classes, name the classes", all-len(starts), all)
	case len(starts) == 0:
		return nil, fmt.Errorf("a window needs %d consecutive rows of one class, and the %d rows have no such run",
			o.Window, rows.count)
	case len(starts) < all:
		o.notef("%s: left out %d of %d windows, so that none spans a change of class", path, all-len(starts), all)
	}
	return starts, nil
}

// isRegression reports whether label column i of n holds measurements, and whether the model has said so.
func (o *opener) isRegression(i, n int) (regression, known bool) {
	switch {
	case len(o.Regression) == n:
		return o.Regression[i], true
	case len(o.Regression) > 0 && !slices.Contains(o.Regression, !o.Regression[0]):
		return o.Regression[0], true
	}
	return false, false
}

// windowStarts returns the first row of each window in which none of the classes changes.
func windowStarts(rows int, classes [][]float32, window, stride int) (starts []int) {
	run := 0 // where the current classes began
	for row := range rows {
		if slices.ContainsFunc(classes, func(labels []float32) bool { return labels[row] != labels[run] }) {
			run = row
		}
		start := row + 1 - window
		if start >= run && (start-run)%stride == 0 {
			starts = append(starts, start)
		}
	}
	return starts
}
