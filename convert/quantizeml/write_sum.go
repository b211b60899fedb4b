package quantizeml

import (
	"errors"
	"math/bits"
	"slices"

	"github.com/go-qat/qat/integer"
)

func (w *writer) sum(op *integer.Add) error {
	a, b, out := w.Inputs[0], w.Inputs[1], w.Output
	if op.Subtract {
		return errors.New("QuantizeML cannot subtract")
	}
	if !slices.Equal(a.Shape, b.Shape) {
		w.notef("Akida adds tensors of one shape, not %v and %v", a.Shape, b.Shape)
	}
	l := w.add("QuantizedAdd", w.Name, object{"average": op.Average}, w.names[a], w.names[b])
	l.Quant.BufferBits = 32
	if out.Min != out.Zero {
		return w.finish(l, out)
	}
	return w.clampAfter(l) // Akida's sum has no ReLU
}

// clampAfter rounds l's result to a signed byte, and clamps that in a block of its own.
func (w *writer) clampAfter(l *savedLayer) error {
	out := w.Output
	quantize(l, out, max(bits.Len32(uint32(out.Max-out.Zero)), 7)+1, true)
	n := out.Channels()
	if len(out.Shape) == 3 {
		return w.finish(w.identity("QuantizedDepthwiseConv2D", l.Name, n, 8), out)
	}
	l = w.add("QuantizedDense", w.Name+"_identity", object{"units": n, "use_bias": false, "trainable": false}, l.Name)
	l.Quant = quantConfig{Weights: &quantizerConfig{Bits: 8}, BufferBits: 28}
	l.Weights = []*savedWeight{{Name: "kernel", Shape: []int{n, n}, Values: diagonal[float32](n)}}
	return w.finish(l, out)
}
