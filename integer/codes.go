package integer

import (
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// quantize stores the codes of whole samples of an input.
func (t *Tensor) quantize(codes []byte, reals []float32, rules quantizers.Rules, s *parallel.Scratch) {
	if t.Type == Int8 && t.Scales == nil && !rules.InputsToEven {
		kernel.Quantize(parallel.View[int8](codes), reals, t.Scale, t.Zero, t.Min, t.Max)
		return
	}
	wide := parallel.Borrow[int32](s, len(reals))
	for j, x := range reals {
		wide[j] = rules.Input(t.Channel(j), x)
	}
	t.Type.store(codes, wide)
}

func (t *Tensor) dequantize(reals []float32, codes []byte, s *parallel.Scratch) {
	wide := parallel.Borrow[int32](s, len(reals))
	t.Type.load(wide, codes)
	formats := max(len(t.Scales), 1)
	for c := range formats {
		for i, f := c, t.Channel(c); i < len(wide); i += formats {
			reals[i] = f.Dequantize(wide[i])
		}
	}
}

func (t Type) load(dst []int32, src []byte) {
	switch t {
	case Int8:
		convert(dst, parallel.View[int8](src))
	case Int16:
		convert(dst, parallel.View[int16](src))
	default:
		copy(dst, parallel.View[int32](src))
	}
}

func (t Type) store(dst []byte, src []int32) {
	switch t {
	case Int8:
		convert(parallel.View[int8](dst), src)
	case Int16:
		convert(parallel.View[int16](dst), src)
	default:
		copy(parallel.View[int32](dst), src)
	}
}

func convert[To, From parallel.Number](dst []To, src []From) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = To(v)
	}
}

// widened adapts f, written once for int32 codes, to the layer's types. The
// layer has at most three inputs.
func widened(l *Layer, f func(y []int32, x [][]int32, s *parallel.Scratch)) routine {
	return func(y []byte, x [][]byte, s *parallel.Scratch) {
		operands := s.Operands[:len(x)]
		for i, t := range l.Inputs {
			operands[i] = parallel.Borrow[int32](s, t.Size())
			t.Type.load(operands[i], x[i])
		}
		result := parallel.Borrow[int32](s, l.Output.Size())
		f(result, operands, s)
		l.Output.Type.store(y, result)
	}
}
