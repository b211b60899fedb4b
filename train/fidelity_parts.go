package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
)

const (
	// The quietest channels of a piece, one in quietShare, count as if they varied as much as the
	// next. They are as a rule idle, and in the units of the others.
	quietShare = 8
	// A value that varies by less than constantShare of itself is a constant, and is held against a tenth of itself.
	constantShare = 1e-4
	// leastDeviation is what a probability is taken to vary by, at least.
	leastDeviation = 0.03
	// One value in rareShare of a channel, and at least leastRare, are its rare highest ones.
	// An output has them from leastRows rows on, as the anchors of a detector or the cells of a heat map.
	rareShare, leastRare, leastRows = 500, 16, 64
)

// A spread measures how much each element of an output varies from sample to sample.
type spread struct {
	samples        float64
	means, squares []float64
}

func newSpread(size int) spread {
	return spread{means: make([]float64, size), squares: make([]float64, size)}
}

func (s *spread) add(values []float32) {
	for sample := range slices.Chunk(values, len(s.means)) {
		s.samples++
		for i, v := range sample {
			miss := float64(v) - s.means[i]
			s.means[i] += miss / s.samples
			s.squares[i] += miss * (float64(v) - s.means[i])
		}
	}
}

// variance returns that of an element. A lone sample's is its square.
func (s *spread) variance(i int) float64 {
	if s.samples == 1 {
		return s.means[i] * s.means[i]
	}
	return s.squares[i] / s.samples
}

// cellOf returns piece × width + channel for an element of the output, with its channels last.
func (o *objective) cellOf(i int) int {
	if o.pieces == nil {
		return i % o.width
	}
	piece, _ := slices.BinarySearch(o.pieces, i%o.pieces[len(o.pieces)-1]+1)
	return piece*o.width + i%o.width
}

// cellVariances returns the variance that each channel of each piece is held against, and its number of elements.
func (o *objective) cellVariances(s *spread) (variances, sizes []float64) {
	cells := max(len(o.pieces), 1) * o.width
	variances, sizes = make([]float64, cells), make([]float64, cells)
	for i := range s.means {
		deviation, size := math.Sqrt(s.variance(i)), math.Abs(s.means[i])
		if deviation < constantShare*size && s.samples > 1 && o.activation == "" {
			deviation = size / 10
		}
		variances[o.cellOf(i)] += deviation * deviation
		sizes[o.cellOf(i)]++
	}
	for cell, size := range sizes {
		variances[cell] /= max(size, 1)
	}
	for piece := range slices.Chunk(variances, o.width) {
		varying := slices.DeleteFunc(slices.Sorted(slices.Values(piece)), func(v float64) bool { return v == 0 })
		// A piece that is constant is held against the rest of the output.
		least := floats.Max(variances)
		if len(varying) > 0 {
			least = varying[len(varying)/quietShare]
		}
		for channel := range piece {
			piece[channel] = max(piece[channel], least, o.leastVariance())
		}
	}
	return variances, sizes
}

func (o *objective) leastVariance() float64 {
	if o.activation != "" && !o.cut {
		return leastDeviation * leastDeviation
	}
	return 0
}

// A part is some elements of an output, with their error.
type part struct {
	cell int // as [objective.cellOf] gives it
	// rare says that it has only the values of its channel from least up.
	rare  bool
	least float32

	size     float64 // its elements in a sample, on average
	variance float64 // that its error is held against
	error    float64
}

func (c *comparison) parts() (all []part) {
	variances, sizes := c.cellVariances(&c.spread)
	miss := c.reconstruction.error()
	squares := make([]float64, len(sizes))
	for i, square := range c.squares {
		squares[c.cellOf(i)] += square / c.spread.samples
	}
	for cell, size := range sizes {
		variance := max(variances[cell], miss)
		if size > 0 && variance > 0 {
			share := relativeError(squares[cell]/size, variance)
			all = append(all, part{cell: cell, size: size, variance: variance, error: share})
		}
	}
	return append(all, c.rareParts(miss)...)
}

// rareParts returns the highest values of each channel that holds scores. Their error is held against
// half their lead over the median, since a long tail at the other end can make the variance meaningless.
func (c *comparison) rareParts(leastVariance float64) (all []part) {
	leads := make([]float64, len(c.highest))
	for channel := range c.highest {
		leads[channel] = c.highest[channel].lead()
	}
	sorted := slices.Sorted(slices.Values(leads))
	for channel, lead := range leads {
		if lead == 0 {
			continue
		}
		h := &c.highest[channel]
		lead = max(lead, sorted[len(leads)/quietShare]) // it may be idle
		p := part{cell: channel, rare: true, least: h.least, size: float64(h.count) / c.spread.samples}
		p.variance = max(lead*lead/4, 4*c.leastVariance(), leastVariance)
		p.error = relativeError(h.meanSquare(), p.variance)
		all = append(all, p)
	}
	return all
}

// A reconstruction measures how near an output is to the input. An autoencoder is used for how
// far it misses that, so noise that is small beside the miss does not matter.
type reconstruction struct{ count, misses, inputs float64 }

func (r *reconstruction) add(output, input []float32) {
	for i, v := range output {
		r.count++
		r.misses += float64(v-input[i]) * float64(v-input[i])
		r.inputs += float64(input[i]) * float64(input[i])
	}
}

// error returns the variance against which noise adds a twentieth to the squared miss when it is just
// sound, or 0 if the output is no likeness of the input.
func (r *reconstruction) error() float64 {
	const mostMissed = 0.03
	if !(r.misses < mostMissed*r.inputs) {
		return 0
	}
	return r.misses / r.count / 20 / (soundError * soundError)
}

// describe names a part for a reader. An output that has only one needs no name.
func (o *objective) describe(p part) string {
	name := ""
	if o.width > 1 {
		name = fmt.Sprint("channel ", p.cell%o.width)
	}
	piece := fmt.Sprint("piece ", p.cell/o.width)
	switch {
	case p.rare && name == "":
		return "its highest values"
	case p.rare:
		return "the highest values of " + name
	case o.pieces == nil || o.pieces[len(o.pieces)-1] == o.width:
		return name
	case name == "":
		return piece
	default:
		return name + " of " + piece
	}
}

// highest keeps the rare highest values that the reference gives one channel, with their errors.
type highest struct {
	count        int
	kept         []valueAndError
	least        float32   // of the highest that have been found
	usual        []float32 // every stride-th value
	stride, seen int
}

type valueAndError struct{ value, error float32 }

// newHighest returns one for each channel, or nil if the output has too few rows.
func newHighest(r rows, samples int) []highest {
	const usualValues = 512
	total := r.count * samples
	if r.count < leastRows || total < 8*leastRare {
		return nil
	}
	h := highest{count: max(total/rareShare, leastRare), least: float32(math.Inf(-1)), stride: total/usualValues | 1}
	return slices.Repeat([]highest{h}, r.width)
}

func (h *highest) add(got, want float32) {
	if h.seen%h.stride == 0 {
		h.usual = append(h.usual, want)
	}
	h.seen++
	if want > h.least {
		h.kept = append(h.kept, valueAndError{want, got - want})
	}
	if len(h.kept) == 2*h.count {
		h.trim()
	}
}

func (h *highest) trim() {
	slices.SortStableFunc(h.kept, func(a, b valueAndError) int { return cmp.Compare(b.value, a.value) })
	if len(h.kept) >= h.count {
		h.kept, h.least = h.kept[:h.count], h.kept[h.count-1].value
	}
}

// lead returns how far the highest values lie above the median, or 0 unless the channel looks like
// scores: like logits, or like a heat map, whose usual values are its least.
func (h *highest) lead() float64 {
	h.trim()
	if len(h.kept) == 0 {
		return 0
	}
	slices.Sort(h.usual)
	median, top := h.usual[len(h.usual)/2], h.kept[len(h.kept)/2].value
	heatMap := top-median > max(10*(median-h.usual[0]), max(median, -median))
	if !heatMap && !likeLogits(median, top) {
		return 0
	}
	return float64(top - median)
}

// likeLogits reports whether most values of a channel lie well below zero, and its highest not far above.
func likeLogits(median, top float32) bool { return median < -1 && top < -2*median }

func (h *highest) meanSquare() (mean float64) {
	for _, k := range h.kept {
		mean += float64(k.error) * float64(k.error) / float64(len(h.kept))
	}
	return mean
}

// floorSamples show where an output's floors lie.
const floorSamples = 16

// floors returns, for each channel, the value below which differences do not count, or nil if
// there is none. A detector's logits have one: most lie well below zero, and it does not matter
// how much farther some fall. So has an output that is masked. The values are those of some samples.
func (o *objective) floors(values []float32) []float32 {
	const depth = 8
	var masking graph.Masking
	masking.Record(values)
	if kept, ok := masking.Kept(); ok {
		return slices.Repeat([]float32{kept.Min}, o.width)
	}
	if o.count < leastRows {
		return nil
	}
	values = o.channelsLast(nil, values[:min(len(values), floorSamples*o.Size())])
	floors, column := make([]float32, o.width), make([]float32, len(values)/o.width)
	for channel := range floors {
		for i := range column {
			column[i] = values[i*o.width+channel]
		}
		slices.Sort(column)
		median, top := column[len(column)/2], column[len(column)-1-len(column)/rareShare]
		floors[channel] = float32(math.Inf(-1))
		if likeLogits(median, top) {
			floors[channel] = depth * min(median, median-top)
		}
	}
	if math.IsInf(float64(slices.Max(floors)), -1) {
		return nil
	}
	return floors
}

// floorsOf returns the floors of each output, given its values for some samples.
func floorsOf(objectives []objective, some [][]float32) (all [][]float32) {
	for i := range objectives {
		all = append(all, objectives[i].floors(some[i]))
	}
	return all
}

// raised returns a copy of values in which none is below its channel's floor.
func raised(values, floors []float32) []float32 {
	values = slices.Clone(values)
	for row := range slices.Chunk(values, len(floors)) {
		kernel.Max(row, floors)
	}
	return values
}
