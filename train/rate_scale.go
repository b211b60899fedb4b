package train

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
)

// A sizeRange is the sizes that the recipe's rates suit. Adam moves a weight by about the rate
// whatever its size, which wrecks a much smaller weight and hardly changes a much larger one.
type sizeRange struct{ least, most float64 }

var (
	usualWeights = sizeRange{0.03, 1}
	usualGains   = sizeRange{0.3, 10}
	usualRanges  = sizeRange{1, 100} // of a tensor, for the offsets that are added to it
)

// rateScale returns the factor that makes a rate suit something of this size.
func (u sizeRange) rateScale(size float64) float32 {
	if size == 0 { // as of a weight that starts from nothing
		return 1
	}
	return float32(size / min(max(size, u.least), u.most))
}

// rateScales returns a factor on the learning rate for each element of each weight that needs one. It is
// 0 for the zeros of a pruned model. If sized is set, it also follows the size of the weights.
func rateScales(m *layers.Model, sized bool) map[*graph.Param][]float32 {
	all := map[*graph.Param][]float32{}
	if sized {
		for _, w := range m.Weights() {
			if len(w.Shape) > 1 {
				all[w] = kernelRateScale(w)
			}
		}
		for _, b := range plans.Of(m).Blocks {
			setChannelRateScales(all, b)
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
	for w, rateScale := range all {
		if !slices.ContainsFunc(rateScale, func(p float32) bool { return p != 1 }) {
			delete(all, w)
		}
	}
	return all
}

// kernelRateScale estimates each element's size from the sizes of its input and its output channel,
// since each channel may have a unit of its own.
func kernelRateScale(w *graph.Param) []float32 {
	columns, rows := w.Shape[len(w.Shape)-1], w.Shape[len(w.Shape)-2]
	byColumn, byRow := make([]float64, columns), make([]float64, rows)
	for i, v := range w.Data {
		byColumn[i%columns] += float64(v) * float64(v) * float64(columns) / float64(len(w.Data))
	}
	for i, v := range w.Data {
		square := byColumn[i%columns]
		if square > 0 {
			byRow[i/columns%rows] += float64(v) * float64(v) / square * float64(rows) / float64(len(w.Data))
		}
	}
	rateScale := make([]float32, len(w.Data))
	for i := range rateScale {
		rateScale[i] = usualWeights.rateScale(math.Sqrt(byColumn[i%columns] * byRow[i/columns%rows]))
	}
	return rateScale
}

// setChannelRateScales sets those of a block's bias and of its norm's weights.
func setChannelRateScales(all map[*graph.Param][]float32, b *graph.Block) {
	set := func(w *graph.Param, rateScale func(c int) float32) {
		if w != nil && len(w.Data) == b.Out.Channels() {
			all[w] = make([]float32, len(w.Data))
			for c := range w.Data {
				all[w][c] = rateScale(c)
			}
		}
	}
	span := math.Ldexp(float64(b.Output.Step), b.Output.Bits)
	_, bias := b.Kernel()
	set(bias, func(c int) float32 {
		gain, _ := b.Affine(c)
		return usualRanges.rateScale(span / max(math.Abs(gain), 1))
	})
	n := b.Norm
	if n != nil {
		set(n.Beta, func(int) float32 { return usualRanges.rateScale(span) })
		if n.Gamma != nil {
			size := rootMeanSquare(n.Gamma.Data)
			set(n.Gamma, func(int) float32 { return usualGains.rateScale(size) })
		}
	}
}
