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
	winogradInput = [6][6]int32{
		{4, 0, -5, 0, 1, 0},
		{0, -4, -4, 1, 1, 0},
		{0, 4, -4, -1, 1, 0},
		{0, -2, -1, 2, 1, 0},
		{0, 2, -1, -2, 1, 0},
		{0, 4, 0, -5, 0, 1},
	}
	winogradWeights = [6][3]int16{{6, 0, 0}, {-1, -1, -1}, {-1, 1, -1}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}}
	winogradOutput  = [4][6]int32{
		{1, 4, 4, 1, 1, 0},
		{0, 4, -4, 2, -2, 0},
		{0, 4, 4, 4, 4, 0},
		{0, 4, -4, 8, -8, 4},
	}
)

const (
	// The most that winogradInput and winogradWeights magnify.
	inputGain, weightGain = 10, 7
	inverseOf3            = -0x55555555
)

// A winograd convolves by F(4, 3), on one axis or on both.
//
// On one, down the columns, it takes half the products, and narrow codes and weights
// still fit bytes. Wider ones need int16Word, which takes twice as long. So they are
// mostly transformed on both axes, for a quarter of the products but twice the weights.
//
// A patch is the results of one transform: four rows, of one column or of four.
type winograd struct {
	*Conv
	p      *Pipeline
	word   wordType
	axes   int
	across int // the columns of a patch
	unroll int // the patches that share an epilogue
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

// suitsWinograd reports whether F(4, 3) applies to the convolution, and could pay.
func (c *Conv) suitsWinograd() bool {
	plain := c.Stride == shapes.Point.Stride && c.Dilation == shapes.Point.Dilation && c.Groups == 1
	return plain && c.Size == [2]int{3, 3} && c.Channels >= 8 && 2*c.Filters > active().lanes
}

// fetchTime returns the time, in vector instructions, to fetch a line of constants
// when there are that many bytes of them: from the second-level cache, from our share
// of the last, or from memory.
func fetchTime(bytes int) int {
	switch {
	case bytes <= 768<<10:
		return 3
	case bytes <= 16<<20:
		return 8
	}
	return 16
}

// winograds returns the forms that are exact for x, with their times.
func (c *Conv) winograds(p *Pipeline, x Image) (forms []*winograd) {
	if !c.suitsWinograd() {
		return nil
	}
	out, vectors := c.OutputSize(), ceilDiv(c.Filters, p.lanes)
	bound := slices.MaxFunc(c.requantizer.Channels, func(a, b Rescaling) int { return int(a.Bound - b.Bound) }).Bound
	// Each position of a patch takes that many words of products. inputs and results
	// are the times to transform one vector of its inputs, and one of its results.
	try := func(w wordType, axes, across, depth, inputs, results int) {
		const overhead = 5 // words, to start a tile and to store its sums
		positions, patches := []int{1: 6, 2: 36}[axes], ceilDiv(out[0], 4)*ceilDiv(out[1], across)
		products := p.productTime(w, max(patches, 2), c.Filters) * (depth + overhead)
		if p.words[w].paired != nil && vectors >= p.widest() && patches >= correctionRows {
			products -= products * p.pairsSave() / 100
		}
		weights := depth * vectors * p.bytes()
		fetch := fetchTime(p.packed+positions*weights) * weights / parallel.CacheLine
		transforms := inputs*ceilDiv(c.Channels*w.size(), p.bytes()) + results*vectors
		time := positions*max(products, fetch) + patches*transforms
		if bound < 1<<(31-3*axes) {
			forms = append(forms, &winograd{Conv: c, p: p, word: w, axes: axes, across: across, time: time})
		}
	}
	lo, hi := x.span()
	if p.word != int16Word && (hi-lo+1)*inputGain < 256 && c.weightRange.reach()*weightGain < 128 {
		try(p.word, 1, 1, ceilDiv(3*c.Channels, 4), 12, 20)
	}
	if p.word != int8Word { // whose int16Word products are four times slower
		try(int16Word, 2, 4, ceilDiv(c.Channels, 2), 120, 200)
		try(int16Word, 1, 1, ceilDiv(3*c.Channels, 2), 12, 20)
	}
	return forms
}

func (w *winograd) emit(y, x Image) Image {
	p := w.p
	var release func()
	if w.word != int16Word && !x.borrowed { // only the pipeline's own images have their codes centred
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
	p.addDispatch(w.time, max(rows, panels), func(parts, part int) []call {
		top, bottom, first, end := 0, rows, 0, panels
		if byPanels(parts) {
			first, end = parallel.Split(panels, parts, part)
		} else {
			top, bottom = parallel.Split(rows, parts, part)
		}
		return w.newBlock(part, bottom-top, first, end, weights).allCalls(top, bottom)
	})
	p.dropBarriers(w.y, func(parts int) bool { return !byPanels(parts) && y.Height%(4*parts) == 0 })
	return w.y
}

// lift returns what makes transformed inputs unsigned, if they must be. It is
// also the centre of the untransformed inputs, which the transform takes to 0 modulo 256.
func (w *winograd) lift() int32 { return 128 * int32(flag(w.word == uint8Word)) }
