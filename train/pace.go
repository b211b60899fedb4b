package train

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// A usual is the range of sizes that the recipe's rates suit. Adam moves a weight by about
// the rate whatever its size, which wrecks a much smaller one, and leaves a much larger one as it is.
type usual struct{ least, most float64 }

var (
	usualWeights = usual{0.03, 1}
	usualGains   = usual{0.3, 10}
	usualRanges  = usual{1, 100} // of a tensor, for the offsets that are added to it
)

// pace returns the factor that makes a rate suit something of this size.
func (u usual) pace(size float64) float32 {
	if size == 0 { // as of a weight that starts from nothing
		return 1
	}
	return float32(size / min(max(size, u.least), u.most))
}

// paces returns a factor on the learning rate for each element of each weight that needs one. It is 0 for
// the zeros of a pruned model. If the model is quantized and sized is set, it follows the size of the weights.
func paces(m *layers.Model, sized bool) map[*graph.Param][]float32 {
	all := map[*graph.Param][]float32{}
	if sized {
		for _, w := range m.Weights() {
			if len(w.Shape) > 1 {
				all[w] = kernelPace(w)
			}
		}
		for _, b := range plans.Of(m).Blocks {
			setChannelPaces(all, b)
		}
	}
	for _, w := range plans.Pruned(m) {
		if all[w] == nil {
			all[w] = slices.Repeat([]float32{1}, len(w.Data))
		}
		for i, v := range w.Data {
			if v == 0 {
				all[w][i] = 0
			}
		}
	}
	for w, pace := range all {
		if !slices.ContainsFunc(pace, func(p float32) bool { return p != 1 }) {
			delete(all, w)
		}
	}
	return all
}

// kernelPace takes an element's size from those of its input and its output channel,
// since each may be in units of its own.
func kernelPace(w *graph.Param) []float32 {
	columns, rows := w.Shape[len(w.Shape)-1], w.Shape[len(w.Shape)-2]
	byColumn, byRow := make([]float64, columns), make([]float64, rows)
	for i, v := range w.Data {
		byColumn[i%columns] += float64(v) * float64(v) * float64(columns) / float64(len(w.Data))
	}
	for i, v := range w.Data {
		if square := byColumn[i%columns]; square > 0 {
			byRow[i/columns%rows] += float64(v) * float64(v) / square * float64(rows) / float64(len(w.Data))
		}
	}
	pace := make([]float32, len(w.Data))
	for i := range pace {
		pace[i] = usualWeights.pace(math.Sqrt(byColumn[i%columns] * byRow[i/columns%rows]))
	}
	return pace
}

// setChannelPaces sets those of a block's bias and of its norm's weights.
func setChannelPaces(all map[*graph.Param][]float32, b *graph.Block) {
	set := func(w *graph.Param, pace func(c int) float32) {
		if w != nil && len(w.Data) == b.Out.Channels() {
			all[w] = make([]float32, len(w.Data))
			for c := range w.Data {
				all[w][c] = pace(c)
			}
		}
	}
	span := math.Ldexp(float64(b.Output.Step), b.Output.Bits)
	_, bias := b.Kernel()
	set(bias, func(c int) float32 {
		gain, _ := b.Affine(c)
		return usualRanges.pace(span / max(math.Abs(gain), 1))
	})
	if n := b.Norm; n != nil {
		set(n.Beta, func(int) float32 { return usualRanges.pace(span) })
		if n.Gamma != nil {
			size := rootMeanSquare(n.Gamma.Data)
			set(n.Gamma, func(int) float32 { return usualGains.pace(size) })
		}
	}
}
