package csource

import (
	"fmt"

	"github.com/go-qat/qat/integer"
)

// An effort counts what a kernel's time grows with. A kernel's rates are the time of one of each.
type effort struct {
	call, pixel float64
	code        float64 // of the output
	careful     float64 // codes whose rescale takes a factor, or minds negative ties
	read        float64 // codes under all windows, if they must be collected
	product     float64
	border      float64 // pixels whose window holds padding
	borderTerm  float64 // the codes under their windows
	row         float64 // rows of all windows, for each channel if that is convolved alone
	weight      float64 // weights, each time that they are fetched
}

func (e effort) terms() []float64 {
	return []float64{e.call, e.pixel, e.code, e.careful, e.read, e.product, e.border, e.borderTerm, e.row, e.weight}
}

// efforts returns the layer's work for each kernel that it uses.
func (p Processor) efforts(l *integer.Layer) map[string]effort {
	w, ok := weightedOf(l)
	if ok {
		kernel, e := p.weightedEffort(w, 1)
		return map[string]effort{kernel: e}
	}
	x, y := l.Inputs[0], l.Output
	kernel, e := opName(l), effort{call: 1, pixel: float64(y.Size() / y.Channels()), code: float64(y.Size())}
	switch op := l.Op.(type) {
	case *integer.MaxPool:
		e.read, e.row = visibleTaps(op.Window, x.Shape, y.Shape)
		e.read, e.product, e.row = e.read*float64(y.Channels()), e.read, e.row*float64(y.Channels())
	case *integer.AveragePool:
		if len(x.Shape) == 2 { // a band
			kernel, e.read = "mean", float64(x.Size())
			break
		}
		taps, rows := visibleTaps(op.Window, x.Shape, y.Shape)
		fours, rest := float64(y.Channels()/4), float64(y.Channels()%4)
		e.read, e.careful, e.row = taps*fours, taps*rest, rows*(fours+rest)
	case *integer.Standardize:
		if op.Length > 0 { // it takes two roots, and five passes in place of three
			e.pixel, e.code = 2*e.pixel, e.code*5/3
		}
	case *integer.Spectrogram:
		return spectrogramEfforts(l, op)
	case *integer.MatMul:
		e.product = e.code * float64(x.Channels())
	case *integer.Recurrent:
		steps := x.Shape[0]
		e.code = float64(steps * y.Channels() * len(op.Equations().Code))
		gate, products := p.weightedEffort(gates(l, op)[0], steps*op.Cell.Gates())
		return map[string]effort{kernel: e, gate: products}
	case *integer.Add:
		linear, ok := op.Linear(l)
		if !ok {
			kernel = "exact Add"
		} else if scattered(l) {
			kernel = "scattered Add"
		} else if p.Name == CortexM4.Name && byWords(l, linear) {
			kernel = "Add by words"
		}
		if linear.Doubt > 0 {
			e.careful = e.code
		}
	case *integer.Requantize:
		if tabulated(x) {
			kernel = "Table"
		}
	case *integer.Pad, *integer.Transpose, *integer.Take, *integer.Concat:
		kernel = "move"
	}
	if pointwise(l) {
		e.pixel = 0 // it is one loop
	}
	if x.Type != integer.Int8 {
		kernel = "wide " + kernel
	}
	return map[string]effort{kernel: e}
}

// visibleTaps returns the taps and the rows of all windows that miss the padding.
func visibleTaps(w integer.Window, in, out []int) (taps, rows float64) {
	var along [2]float64
	for axis := range along {
		for i := range out[axis] * w.Size[axis] {
			at := i/w.Size[axis]*w.Stride[axis] + i%w.Size[axis]*w.Dilation[axis] - w.Pad[axis][0]
			if at >= 0 && at < in[axis] {
				along[axis]++
			}
		}
	}
	return along[0] * along[1], along[0] * float64(out[1])
}

// formOf returns the form of a layer that the processor runs: its own, or else the Cortex-M4's.
func (p Processor) formOf(w weighted) form {
	if p.specialize == nil {
		return general{w}
	}
	for _, b := range w.branches() {
		if b.processor.Name == p.Name || b.processor.Name == CortexM4.Name {
			return b.form
		}
	}
	return general{w}
}

// weightedEffort returns the kernel of the processor's form of a layer, and the work of so many calls.
func (p Processor) weightedEffort(w weighted, calls int) (string, effort) {
	pixels, channels, depth := w.pixels(), w.out[2], w.depth()
	inside := w.border("")
	border := pixels - (inside.Bottom-inside.Top)*(inside.Right-inside.Left)
	reads, fetches, careful := depth*w.Groups, 1, false
	taps, rows := visibleTaps(w.Window, w.in, w.out)
	products := func() float64 { return float64(pixels * channels * depth) }
	tiled := func(t tiled) { channels, careful = len(t.tiles())*t.width(), t.ties || t.factors }
	var kernel string
	switch f := p.formOf(w).(type) {
	case dspMatrix:
		tiled(f.tiled)
		kernel, pixels = fmt.Sprint("matrix ", f.stack), pixels+pixels%2
	case dspVector:
		tiled(f.tiled)
		kernel = fmt.Sprint("vector ", f.stack)
	case dspNarrow:
		tiled(f.tiled)
		kernel, pixels = "narrow", 2*ceilDiv(w.out[0], 2)*2*ceilDiv(w.out[1], 2)
		if w.out[0] == 1 {
			pixels = 4 * ceilDiv(w.out[1], 4)
		}
		fetches = pixels / (4 * f.part * f.Size[1]) // the sums are drawn off after each segment
	case dspDepthwise:
		tiled(f.tiled)
		kernel = "depthwise"
	case heliumConvolution:
		kernel, careful = "helium", f.Ties || f.Factors
		channels, depth = ceilDiv(channels, vectorSums)*vectorSums, ceilDiv(depth, vectorCodes)*vectorCodes
		if f.workspace() > 0 {
			kernel = "helium with windows"
		}
	case heliumDepthwise:
		kernel, careful = "helium depthwise", f.Ties || f.Factors
		channels = ceilDiv(channels, vectorHalves) * vectorHalves
		products = func() float64 { return taps * float64(channels) }
		if w.in[1] == 1 {
			rows = float64(pixels)
		}
	default:
		kernel, fetches = "general", pixels/4+pixels%4
		if w.depthwise() {
			kernel, products = "general depthwise", func() float64 { return taps * float64(channels) }
		}
		if w.Inputs[0].Type != integer.Int8 {
			kernel = "wide " + kernel
		}
		if w.Bits < 8 && !w.depthwise() {
			kernel += " packed"
		}
	}
	n := float64(calls)
	e := effort{
		call: n, pixel: n * float64(pixels), code: n * float64(pixels*channels), read: n * float64(pixels*reads),
		product: n * products(), border: n * float64(border), borderTerm: n * float64(border*reads),
		row: n * rows * float64(w.Groups), weight: n * float64(fetches*channels*depth),
	}
	if careful {
		e.careful = e.code
	}
	return kernel, e
}
