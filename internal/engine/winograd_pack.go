package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// transformed returns the range of one of the six results of winogradInput, for inputs in x.
func (x interval) transformed(position int) (y interval) {
	for _, factor := range winogradInput[position] {
		y = y.plus(interval{min(factor*x.lo, factor*x.hi), max(factor*x.lo, factor*x.hi)})
	}
	return y
}

// pack transforms and packs the weights, and returns their bytes.
func (w *winograd) pack() int {
	p, before := w.p, w.p.packed
	w.finishes = p.panels(w.Filters, w.Filters, max(w.Pixels()/4/w.across, 2))
	w.rescale = w.requantizer
	w.divides = w.axes == 2 || !w.rescale.fit(24, 4)
	size := len(w.weights) / 3
	// mix returns a position of the transform of three matrices.
	mix := func(position int, taps []int16) []int16 {
		n, g := len(taps)/3, winogradWeights[position]
		mixed := make([]int16, n)
		for i := range mixed {
			mixed[i] = g[0]*taps[i] + g[1]*taps[n+i] + g[2]*taps[2*n+i]
		}
		return mixed
	}
	wide := make([]int16, 3*size)
	for i, weight := range w.weights {
		wide[i] = int16(weight)
	}
	inputs := w.x.elements().plus(interval{-w.lift(), -w.lift()})
	if w.axes == 1 {
		w.packPositions(6, inputs, func(i int) []int16 { return mix(i, wide) })
	}
	for i := 0; i < 6 && w.axes == 2; i++ {
		row := mix(i, wide)
		w.packPositions(6*6*int32(flag(i == 1)), inputs.transformed(i), func(j int) []int16 { return mix(j, row) })
	}
	// The results of a narrow layer are finished for several pixels at a time.
	w.unroll = 1
	n := p.widest() / w.finishes[0].vectors
	if w.axes == 1 && w.y.split == 0 && w.y.pitch*n == p.widest()*p.lanes && w.y.Width%n == 0 {
		w.unroll = n
	}
	for i := range w.finishes {
		pn := &w.finishes[i]
		pn.constants = p.constants(w.rescale.headerRows() * w.unroll * pn.vectors * p.bytes())
		for j := pn.first; j < min(pn.first+pn.vectors*p.lanes, w.Filters); j++ {
			column := packedColumn(p.lanes, pn.vectors, j-pn.first)
			for pixel := range w.unroll {
				w.rescale.setColumn(pn.constants, pixel*w.y.pitch+column, j, 0)
			}
		}
	}
	return p.packed - before
}

// packPositions appends the products of such inputs by six matrices. Position 1
// counts alike towards every result, so it carries the bias, times the given factor.
func (w *winograd) packPositions(factor int32, inputs interval, matrix func(position int) []int16) {
	p := w.p
	var terms [6][]term[int16]
	var starts [6][]int32
	var sums interval
	for position := range terms {
		starts[position] = make([]int32, w.Filters)
		for row := range slices.Chunk(matrix(position), w.Filters) {
			i := len(terms[position])
			offset := (i/w.Channels*w.x.pitch + i%w.Channels) * w.word.size()
			terms[position] = append(terms[position], term[int16]{offset: offset, weights: row})
			for f := 0; f < len(row) && w.lift() != 0; f++ {
				starts[position][f] -= w.lift() * int32(row[f])
			}
		}
		sums = sums.union(inputs.transformed(position).plus(weightsOf(terms[position])))
	}
	for f := range starts[1] {
		starts[1][f] += factor * (w.start(f, w.x) + w.lift()*w.totals[f])
		if !w.divides {
			starts[1][f] += w.rescale.floats[f].start / 4
		}
	}
	sums = sums.plus(interval{w.lift(), w.lift()})
	pairs := newPairing(p, w.word, terms[0], sums, w.finishes[0].rows, ceilDiv(w.Filters, p.lanes))
	panels := slices.Clone(w.finishes)
	for i := range panels {
		pn := &panels[i]
		pack(p, pn, w.word, 1, terms[:]...)
		for position, start := range starts {
			for j, sum := range start[pn.first:min(pn.first+pn.vectors*p.lanes, w.Filters)] {
				parallel.View[int32](pn.constants[position*pn.size:])[packedColumn(p.lanes, pn.vectors, j)] = sum
			}
		}
		pairs.arrange(p, pn)
	}
	w.products, w.pairings = append(w.products, panels), append(w.pairings, pairs)
}
