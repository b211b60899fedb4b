package engine

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// Winograd's F(4, 3) makes four results of three taps with six products:
//
//	24 × results = winogradOutput × ((winogradWeights × taps) ⊙ (winogradInput × inputs)).
//
// All of it is exact modulo 2³². The 24 comes off by the inverse of 3 and a
// shift, so the results are exact as long as they leave room for that shift.
var (
	winogradInput   = [6][6]int32{{4, 0, -5, 0, 1, 0}, {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0}, {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}}
	winogradWeights = [6][3]int16{{6, 0, 0}, {-1, -1, -1}, {-1, 1, -1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}
	winogradOutput  = [4][6]int32{{1, 4, 4, 1, 1, 0}, {0, 4, -4, 2, -2, 0}, {0, 4, 4, 4, 4, 0}, {0, 4, -4, 8, -8, 4}}
)

const (
	// The most that winogradInput and winogradWeights magnify.
	inputGain, weightGain = 10, 7
	inverseOf3            = -0x55555555
)

// A winograd convolves by F(4, 3) down the columns, with half the products. Narrow
// codes and weights still fit bytes then. Others need int16Word, so they are mostly
// transformed along the rows too, for a quarter of the products and twice the weights.
type winograd struct {
	*Conv
	p      *Pipeline
	word   wordType
	axes   int
	across int // the columns of results in a tile, which has four rows
	unroll int // the tiles that are finished as one
	time   int
	// rescale is the convolution's requantizer, which may take the 24 off too.
	rescale Requantizer
	divides bool // rescale does not, so the 24 is divided out first
	x, y    Image

	// The weights for each column of the transform, for each panel. A panel's
	// constants are followed by those of five more positions.
	products [][]panel
	pairings []*pairing
	finishes []panel
}

// minimal reports whether minimal filtering could pay for the convolution.
func (c *Conv) minimal() bool {
	return c.Size == [2]int{3, 3} && c.Stride == shapes.Point.Stride && c.Dilation == shapes.Point.Dilation && c.Groups == 1 && c.Channels >= 8 && 2*c.Filters > active().lanes
}

// fetchTime returns how many vector instructions a line takes to come from wherever so
// many constants stay. Other pipelines take their share of the last cache.
func fetchTime(bytes int) int {
	switch {
	case bytes <= 768<<10:
		return 3
	case bytes <= 16<<20:
		return 8
	}
	return 25
}

// winograds returns the forms that are exact for x, with their times.
func (c *Conv) winograds(p *Pipeline, x Image) (forms []*winograd) {
	if !c.minimal() {
		return nil
	}
	out, vectors := c.OutputSize(), ceilDiv(c.Filters, p.lanes)
	bound := slices.MaxFunc(c.requantizer.Channels, func(a, b Rescaling) int { return int(a.Bound - b.Bound) }).Bound
	// Each tile takes so many words of products, and so long to transform for
	// each vector of its inputs and of its results.
	try := func(w wordType, axes, across, words, inputs, results int) {
		tiles, fetch := ceilDiv(out[0], 4)*ceilDiv(out[1], across), fetchTime(p.packed+words*vectors*p.bytes())
		products := tiles
		if p.words[w].paired != nil && vectors >= p.widest() && tiles >= correctionRows {
			products -= tiles / 5
		}
		time := words*vectors*max(products, fetch*p.bytes()/parallel.CacheLine) + tiles*(inputs*ceilDiv(c.Channels*w.size(), p.bytes())+results*vectors)
		if bound < 1<<(31-3*axes) {
			forms = append(forms, &winograd{Conv: c, p: p, word: w, axes: axes, across: across, time: time})
		}
	}
	lo, hi := x.span()
	if p.word != int16Word && (hi-lo+1)*inputGain < 256 && c.weightRange.reach()*weightGain < 128 {
		try(p.word, 1, 1, 6*ceilDiv(3*c.Channels, 4), 12, 20)
	}
	if p.word != int8Word { // whose int16Word products are four times slower
		try(int16Word, 2, 4, 36*ceilDiv(c.Channels, 2), 120, 200)
		try(int16Word, 1, 1, 6*ceilDiv(3*c.Channels, 2), 12, 20)
	}
	return forms
}

func (w *winograd) emit(y, x Image) Image {
	p := w.p
	var release func()
	if w.word != int16Word && !x.borrowed { // and so is not in the middle of its bytes
		w.x, release = p.copied(x, w.Frame(), x.pitch, 1)
	} else {
		w.x, release = p.input(x, w.Frame(), w.p.word.bytes())
	}
	defer release()
	w.y = p.output(y, roundUp(w.Filters, p.lanes))
	weights := w.pack()

	rows, panels := ceilDiv(y.Height, 4), len(w.finishes)
	byPanels := func(parts int) bool {
		return panels >= parts && (y.Height*y.Width < 8*4*w.across*parts && weights > 2*bandBytes || rows < parts)
	}
	p.share(w.time, max(rows, panels), func(parts, part int) []call {
		top, bottom, first, end := 0, rows, 0, panels
		if byPanels(parts) {
			first, end = parallel.Split(panels, parts, part)
		} else {
			top, bottom = parallel.Split(rows, parts, part)
		}
		return w.newBlock(part, bottom-top, first, end, weights).sweep(top, bottom)
	})
	p.dealtRows(w.y, func(parts int) bool { return !byPanels(parts) && y.Height%(4*parts) == 0 })
	return w.y
}

// lift returns what makes transformed inputs unsigned, if they must be. It is
// also the middle of such inputs, which the transform takes to 0 modulo 256.
func (w *winograd) lift() int32 { return 128 * int32(flag(w.word == uint8Word)) }

// spread returns the range of a position of the transform of such inputs.
func (x interval) spread(position int) (y interval) {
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
		w.packPositions(6*6*int32(flag(i == 1)), inputs.spread(i), func(j int) []int16 { return mix(j, row) })
	}
	// The results of a narrow layer are finished for several pixels at a time.
	w.unroll = 1
	if n := p.widest() / w.finishes[0].vectors; w.axes == 1 && w.y.split == 0 && w.y.pitch*n == p.widest()*p.lanes && w.y.Width%n == 0 {
		w.unroll = n
	}
	for i := range w.finishes {
		n := &w.finishes[i]
		n.constants = p.constants(w.rescale.headerRows() * w.unroll * n.vectors * p.bytes())
		for j := n.first; j < min(n.first+n.vectors*p.lanes, w.Filters); j++ {
			for pixel := range w.unroll {
				w.rescale.setColumn(n.constants, pixel*w.y.pitch+packedColumn(p.lanes, n.vectors, j-n.first), j, 0)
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
			terms[position] = append(terms[position], term[int16]{offset: (i/w.Channels*w.x.pitch + i%w.Channels) * w.word.size(), weights: row})
			for f := 0; f < len(row) && w.lift() != 0; f++ {
				starts[position][f] -= w.lift() * int32(row[f])
			}
		}
		sums = sums.union(inputs.spread(position).plus(weightsOf(terms[position])))
	}
	for f := range starts[1] {
		starts[1][f] += factor * (w.start(f, w.x) + w.lift()*w.totals[f])
		if !w.divides {
			starts[1][f] += w.rescale.floats[f].start / 4
		}
	}
	pairs := newPairing(p, w.word, terms[0], sums.plus(interval{w.lift(), w.lift()}), w.finishes[0].rows, ceilDiv(w.Filters, p.lanes))
	panels := slices.Clone(w.finishes)
	for i := range panels {
		n := &panels[i]
		pack(p, n, w.word, 1, terms[:]...)
		for position, start := range starts {
			for j, sum := range start[n.first:min(n.first+n.vectors*p.lanes, w.Filters)] {
				parallel.View[int32](n.constants[position*n.size:])[packedColumn(p.lanes, n.vectors, j)] = sum
			}
		}
		pairs.arrange(p, n)
	}
	w.products, w.pairings = append(w.products, panels), append(w.pairings, pairs)
}
