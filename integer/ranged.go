package integer

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// A RangedTensor is a quantized tensor as TensorFlow passes it: the least code
// of its type stands for Min, and the greatest for Max.
type RangedTensor struct {
	Shape    []int // may hold zeros
	Codes    any   // []uint8 (quint8) or []int32 (qint32), in row-major order
	Min, Max float32
}

// QuantizedConcat is TensorFlow's op of that name. It joins tensors of one type
// along Axis, which counts from 0.
type QuantizedConcat struct{ Axis int }

// Apply returns the joined tensor. Its range is the union of the inputs' and
// zero, made symmetric for int32. An input with that range is copied, and any
// other is requantized.
//
// TensorFlow drops an empty input but not its range, so that each later input
// is read with the range of an earlier one. Apply does the same; put empty
// inputs last.
func (c QuantizedConcat) Apply(inputs ...RangedTensor) (RangedTensor, error) {
	return c.Reuse(RangedTensor{}, inputs...)
}

// Reuse is [QuantizedConcat.Apply] into the memory of an earlier result, if
// that has room. It saves the time that Go takes to clear new memory. The result
// must not be among the inputs.
func (c QuantizedConcat) Reuse(earlier RangedTensor, inputs ...RangedTensor) (RangedTensor, error) {
	if len(inputs) == 0 {
		return RangedTensor{}, errors.New("want at least one input")
	}
	out := RangedTensor{Codes: earlier.Codes, Max: inputs[0].Max}
	var operands [][]int
	for _, t := range inputs {
		operands = append(operands, t.Shape)
		out.Min, out.Max = min(out.Min, t.Min), max(out.Max, t.Max)
	}
	var err error
	if out.Shape, err = shapes.Concat(c.Axis, operands); err != nil {
		return RangedTensor{}, err
	}
	switch codes := inputs[0].Codes.(type) {
	case []uint8:
		out.Codes, err = quint8.join(out, inputs, c.Axis)
	case []int32:
		out.Max = max(-out.Min, out.Max)
		out.Min = -out.Max
		out.Codes, err = qint32.join(out, inputs, c.Axis)
	default:
		err = fmt.Errorf("want codes of []uint8 or []int32, got %T", codes)
	}
	if err != nil {
		return RangedTensor{}, err
	}
	return out, nil
}

// cachedCodes is the most int32 codes whose reader may still find them in a cache.
const cachedCodes = 4 << 20

// A rangedType is one of TensorFlow's types of code.
type rangedType[T uint8 | int32] struct {
	least   float32 // code
	steps   float64 // from there to the greatest
	recoder func(kernel.Rerange) recoder[T]
}

var (
	quint8 = rangedType[uint8]{0, math.MaxUint8, func(r kernel.Rerange) recoder[uint8] { return r.Uint8 }}
	qint32 = rangedType[int32]{math.MinInt32, math.MaxUint32, func(r kernel.Rerange) recoder[int32] { return r.Int32 }}
)

// join returns the codes of out.
func (q rangedType[T]) join(out RangedTensor, inputs []RangedTensor, axis int) ([]T, error) {
	var parts [][]T
	var recode []recoder[T]
	for i, t := range inputs {
		codes, ok := t.Codes.([]T)
		if !ok || !fills(len(codes), t.Shape) {
			return nil, fmt.Errorf("input %d: want a %T that fills shape %v, got a %T", i, codes, t.Shape, t.Codes)
		}
		r := rerange(t, out, q.least, q.steps)
		r.Around = shapes.Size(out.Shape) > cachedCodes
		if t.Min > t.Max || !kernel.Finite([]float32{r.Step, r.Offset, r.Gain, r.Base}) {
			return nil, fmt.Errorf("input %d: cannot requantize the range %v to %v to the range %v to %v",
				i, t.Min, t.Max, out.Min, out.Max)
		}
		recode = append(recode, nil)
		if t.Min != out.Min || t.Max != out.Max {
			recode[i] = q.recoder(r)
		}
		if len(codes) > 0 {
			parts = append(parts, codes)
		}
	}
	y, _ := out.Codes.([]T)
	n := shapes.Size(out.Shape)
	if y == nil || cap(y) < n {
		y = parallel.Make[T](n)[:n:n]
	} else {
		y = y[:n]
	}
	if len(y) > 0 {
		rows := shapes.Size(out.Shape[:axis])
		joining[T]{parts, recode, rows, len(y) / rows}.fillAll(y)
	}
	return y, nil
}

// fills reports whether a tensor of that shape has n elements.
func fills(n int, shape []int) bool {
	size := 1.0
	for _, d := range shape {
		size *= float64(d)
	}
	return size == float64(n) && slices.Min(shape) >= 0
}

// rerange returns the constants of TensorFlow's requantization, rounded where it rounds them.
func rerange(from, to RangedTensor, least float32, steps float64) kernel.Rerange {
	away := func(x float32) float32 { return float32(math.Round(float64(x))) }
	r := kernel.Rerange{Step: float32(float64(from.Max-from.Min) / steps), Offset: from.Min}
	if from.Min != from.Max {
		r.Offset = float32(away(from.Min/r.Step)*r.Step) - float32(least*r.Step)
	}
	if to.Min != to.Max {
		r.Gain = float32(steps / float64(to.Max-to.Min))
	}
	r.Base = away(to.Min*r.Gain) - least
	return r
}
