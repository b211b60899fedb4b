package quantizeml

import (
	"math/bits"
	"slices"

	"github.com/go-qat/qat/integer"
)

func (w *writer) reshape() *savedLayer {
	in, out := w.Inputs[0], w.Output
	w.isQFloat[out] = w.isQFloat[in]
	long := func(t *integer.Tensor) []int {
		return slices.DeleteFunc(slices.Clone(t.Shape), func(n int) bool { return n == 1 })
	}
	if slices.Equal(in.Shape, out.Shape) {
		return &savedLayer{Name: w.names[in]}
	}
	if !slices.Equal(long(in), long(out)) {
		_, dense := w.soleReader(out).Op.(*integer.Dense)
		if !dense || len(out.Shape) != 1 {
			w.notef("Akida reshapes only to flatten the input of a dense layer")
		}
		if len(out.Shape) == 1 && !w.isQFloat[in] {
			return w.add("QuantizedFlatten", w.Name, object{}, w.names[in])
		}
	}
	return w.add("QuantizedReshape", w.Name, object{"target_shape": out.Shape}, w.names[in])
}

func (w *writer) concat(op *integer.Concat) *savedLayer {
	out, l := w.Output, &savedLayer{Name: w.names[w.Inputs[0]]}
	for _, t := range w.Inputs[1:] {
		l = w.add("QuantizedConcatenate", w.Name, object{"axis": op.Axis - len(out.Shape)}, l.Name, w.names[t])
	}
	if op.Axis != len(out.Shape)-1 {
		w.notef("Akida concatenates only channels")
	} else if !w.keepsChannels(out) {
		l = w.perTensor(l, out.Shape)
	}
	return l
}

// keepsChannels reports whether the readers of t can take a binary point for each
// channel, as joining channels gives.
func (w *writer) keepsChannels(t *integer.Tensor) bool {
	return !slices.ContainsFunc(w.readers[t], func(l *integer.Layer) bool {
		switch op := l.Op.(type) {
		case *integer.Conv, *integer.Dense, *integer.Add:
			return false
		case *integer.Concat:
			return op.Axis != len(t.Shape)-1
		case *integer.MaxPool, *integer.Reshape:
			if l.Output.Channels() == t.Channels() {
				return !w.keepsChannels(l.Output)
			}
			return len(l.Output.Shape) > 1 || t.Channels() == 1
		}
		return true
	})
}

// perTensor gives l's result one binary point, which only flattening does.
func (w *writer) perTensor(l *savedLayer, shape []int) *savedLayer {
	flat := w.add("QuantizedFlatten", w.Name+"_flat", object{}, l.Name)
	return w.add("QuantizedReshape", w.Name+"_aligned", object{"target_shape": shape}, flat.Name)
}

func (w *writer) take(input string, axis int, positions []int) *savedLayer {
	return w.add("QuantizedExtractToken", w.Name+"_take", object{"axis": axis + 1, "token": positions}, input)
}

// pad surrounds t with zeros. QuantizeML has no such layer, so on each axis t is
// concatenated with the result of a zero kernel, and positions are picked from that.
func (w *writer) pad(t *integer.Tensor, amounts [][2]int) *savedLayer {
	w.notef("Akida pads only as part of a convolution or a pool, and then as TensorFlow's \"same\" does")
	l, shape := &savedLayer{Name: w.names[t]}, slices.Clone(t.Shape)
	for axis, margins := range amounts {
		if margins == [2]int{} {
			continue
		}
		size, n := shape[axis], shape[len(shape)-1]
		zeros := w.add("QuantizedDense", w.Name+"_zeros", object{"units": 1, "use_bias": false, "trainable": false}, l.Name)
		zeros.Quant = quantConfig{Weights: &quantizerConfig{Bits: 8}, BufferBits: 28}
		zeros.Weights = []*savedWeight{{Name: "kernel", Shape: []int{n, 1}, Values: make([]float32, n)}}
		quantize(zeros, t, max(bits.Len64(uint64(t.Reach()-1)), fracBits(t), 1)+1, true)
		if axis < len(shape)-1 {
			zeros = w.take(zeros.Name, len(shape)-1, make([]int, n))
		}
		l = w.add("QuantizedConcatenate", w.Name+"_pad", object{"axis": axis + 1}, l.Name, zeros.Name)
		if axis == len(shape)-1 {
			l = w.perTensor(l, append(slices.Clone(shape[:axis]), n+1))
		}
		shape[axis] += margins[0] + margins[1]
		l = w.take(l.Name, axis, each(shape[axis], func(i int) int {
			if i < margins[0] {
				return size
			}
			return min(i-margins[0], size)
		}))
	}
	return l
}
