package tflite

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

func softmaxOf(x *integer.Tensor, beta float32) integer.Op {
	if x.Type == integer.Int16 {
		return integer.NewSoftmax16(float64(x.Scale) * float64(beta))
	}
	return integer.NewSoftmax(float64(x.Scale) * float64(beta))
}

// softmaxesOf returns those that can be written for x, that of the SOFTMAX operator first.
func softmaxesOf(x *integer.Tensor) []integer.Op {
	if x.Type == integer.Int16 {
		return []integer.Op{softmaxOf(x, 1), integer.NewDeepSoftmax16(float64(x.Scale))}
	}
	return []integer.Op{softmaxOf(x, 1)}
}

func (b *builder) softmax(y, x *integer.Tensor, op integer.Op) (err error) {
	kind := slices.IndexFunc(softmaxesOf(x), func(known integer.Op) bool { return reflect.DeepEqual(op, known) })
	if kind < 0 {
		return fmt.Errorf("want the softmax that TFLite derives from the scale %v", x.Scale)
	}
	n := x.Channels()
	if b.target == npuTarget && kind == 0 || x.Type == integer.Int8 && n < flatClasses {
		b.plainSoftmax(y, x)
		return nil
	}
	// The forms depend on the scales and sizes alone, by which a reader knows them.
	x = b.view(x, x.Size()/n, n)
	x.Format = whole(x).Format
	result := y.Like(x.Shape)
	result.Name = y.Name
	switch op := op.(type) {
	case *integer.Softmax:
		err = b.guardedSoftmax(result, x, op)
	case *integer.Softmax16:
		// A score takes up to 20 bytes of temporaries.
		passes := min(passesFor(x.Size()), x.Shape[0])
		var parts []*integer.Tensor
		for rows := range slices.Chunk(dataflow.Ramp(0, x.Shape[0]), (x.Shape[0]+passes-1)/passes) {
			part := y.Like([]int{len(rows), n})
			part.Name, parts = y.Name, append(parts, part)
			err = cmp.Or(err, b.softmax16(part, b.part(x, 0, rows), op))
		}
		b.concat(result, parts, 0)
	}
	b.reshape(y, result)
	return err
}

// plainSoftmax writes a SOFTMAX. ESP-NN takes the second axis for the classes when it allocates.
func (b *builder) plainSoftmax(y, x *integer.Tensor) {
	n, o := x.Channels(), schema.Options{Kind: schema.SoftmaxOptions, Beta: 1}
	if int(fileShape(x.Shape)[1]) >= n {
		b.emit(schema.Softmax, version(x, 2, 3), o, b.tensor(y), b.tensor(x))
		return
	}
	matrix := func(t *integer.Tensor, name string) *integer.Tensor {
		m := b.port(t, name)
		b.graph.Tensors[b.tensor(m)].Shape = []int32{int32(t.Size() / n), int32(n)}
		return m
	}
	logits, result := matrix(x, ""), matrix(y, y.Name)
	b.reshape(logits, x)
	b.emit(schema.Softmax, version(x, 2, 3), o, b.tensor(result), b.tensor(logits))
	b.reshape(y, result)
}

// tops returns the largest code of each row of a matrix.
func (b *builder) tops(x *integer.Tensor) (*integer.Tensor, error) {
	w, y := point, x.Like([]int{x.Shape[0], 1, 1})
	w.Size[1] = x.Shape[1]
	err := b.pool(y, b.view(x, x.Shape[0], x.Shape[1], 1), schema.MaxPool2D, w)
	return b.view(y, x.Shape[0], 1), err
}

// guardedSoftmax keeps flat rows from a SOFTMAX. It adds up the exponentials as
// that kernel would. Where they reach flatClasses, every probability rounds to
// zero, and the kernel is given a steep row in place of the true one.
func (b *builder) guardedSoftmax(y, x *integer.Tensor, op *integer.Softmax) error {
	const flat = flatClasses << 19
	rows, n := x.Shape[0], x.Shape[1]
	constant := func(t *integer.Tensor, codes ...int32) *integer.Tensor {
		c := t.Like([]int{1, len(codes)})
		c.Constant = codes
		return c
	}
	// An exponential has 20 bits, and is gathered as 127 × first + second.
	var digits []int32
	var least int
	for _, e := range op.Exp {
		least = (int(e) + 1<<11) >> 12
		digits = append(digits, int32(least/127), int32(least%127))
	}
	if 1<<19+(n-1)*least >= flat { // even the steepest row is flat
		b.compare(y, b.cast(y.Like(y.Shape), x), constant(y, math.MinInt8), schema.Minimum)
		return nil
	}
	difference := func(p, q *integer.Tensor, shape ...int) *integer.Tensor {
		y := counts(shape)
		b.binary(y, p, q, schema.Sub, 5, schema.Options{Kind: schema.SubOptions})
		return y
	}
	top, err := b.tops(x)
	below := difference(b.cast(counts(top.Shape), top), b.cast(counts(x.Shape), x), rows, n)
	powers := b.view(b.pick(counts([]int{rows, n, 2}), b.cast(plain(x.Shape), below), digits, len(op.Exp), 2), rows, 2*n)
	powers.Min, powers.Max = 0, slices.Max(digits)

	// What the sum lacks of flat, in units of 1024 and rounded up, is positive for a steep row.
	room := counts([]int{rows, 1})
	err = cmp.Or(err, b.dense(room, powers, &integer.Dense{Weights: integer.Weights{
		Codes: slices.Repeat([]int8{-127, -1}, n), Bits: 8, Bias: []int64{flat + 511},
		Channels: []quantizers.Channel{{Factor: 1, Scale: 0x1p-10, Rescale: rescale(0x1p-10).Narrow()}},
	}}))
	// A mask has the greatest code where a number is positive, and else the least.
	mask := func(number *integer.Tensor) *integer.Tensor { return b.quantize(y.Like(room.Shape), number) }
	steep, notSteep := mask(room), mask(difference(constant(room, 1), room, rows, 1))
	extremum := func(op schema.Builtin, p, q *integer.Tensor) *integer.Tensor {
		y := x.Like(x.Shape)
		b.compare(y, p, q, op)
		return y
	}
	steepest := constant(x, append([]int32{math.MaxInt8}, slices.Repeat([]int32{math.MinInt8}, n-1)...)...)
	safe := extremum(schema.Maximum,
		extremum(schema.Minimum, x, b.cast(x.Like(room.Shape), steep)),
		extremum(schema.Minimum, steepest, b.cast(x.Like(room.Shape), notSteep)))
	unmasked := y.Like(y.Shape)
	b.plainSoftmax(unmasked, safe)
	b.compare(y, unmasked, steep, schema.Minimum)
	return err
}
