package tflite

import (
	"math"
	"math/bits"
	"sort"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// The SOFTMAX operator cannot be used on int16. CMSIS-NN's does not saturate, so a probability of 1
// becomes −1, and LiteRT's has tables of its own.

// mostPowers is the length up to which the exponentials of int16 are a table.
const mostPowers = 4096

// softmax16 computes what [integer.Softmax16] does, on int32.
func (b *builder) softmax16(y, x *integer.Tensor, op *integer.Softmax16) error {
	top, err := b.tops(x)
	// From far below the top, all codes have one exponential.
	last := max(op.Rescale.Apply(-math.MaxUint16), -math.MaxUint16)
	far := sort.Search(math.MaxUint16, func(d int) bool { return op.Rescale.Apply(-int64(d)) <= last })
	below := b.compute(schema.Add, b.by(schema.Mul, b.cast(plain(x.Shape), x), -1), b.cast(plain(top.Shape), top))
	below = b.by(schema.Minimum, below, int32(far))
	var powers *integer.Tensor
	if far < mostPowers {
		table := make([]int32, far+1)
		for d := range table {
			table[d] = int32(op.Exp.At(op.Rescale.Apply(-int64(d)) + math.MaxInt16))
		}
		powers = b.pick(plain(x.Shape), below, table, len(table))
	} else {
		exponents := b.by(schema.Add, b.negated(below, op.Rescale), math.MaxUint16)
		powers = b.interpolate(b.by(schema.Maximum, exponents, 0), &op.Exp)
	}

	// The sum is unit × (1 + fraction), with a power of two for unit, of 2^14 or more.
	sum, units := b.total(powers), make([]int32, 2*x.Channels())
	for i := range units {
		units[i] = 1 << (13 + bits.Len(uint(i)))
	}
	unit := b.pick(plain(sum.Shape), b.by(schema.Div, sum, 1<<14), units, len(units))
	up := b.by(schema.Maximum, b.compute(schema.Div, number(1<<17, unit), unit), 1)
	down := b.by(schema.Maximum, b.by(schema.Div, unit, 1<<17), 1)
	normalized := b.compute(schema.Div, b.compute(schema.Mul, sum, up), down) // from 2^17 to below 2^18
	fraction := b.by(schema.Div, b.by(schema.Add, normalized, 1-1<<17), 2)
	scale := b.interpolate(b.by(schema.Minimum, fraction, math.MaxUint16), &op.Reciprocal)
	shares := b.compute(schema.Add, b.compute(schema.Mul, powers, scale), b.by(schema.Div, unit, 2))
	b.cast(y, b.by(schema.Minimum, b.compute(schema.Div, shares, unit), math.MaxInt16))
	return err
}

// negated returns r.Apply(−x) for an x of 16 bits and a multiplier under 32. The
// product has 47 bits, so it takes the multiplier in three parts, the lowest first.
func (b *builder) negated(x *integer.Tensor, r quantizers.Rescale) *integer.Tensor {
	const part = 1 << 11
	offset, nudge := r.Offsets()
	multiplier, addend := int64(r.Multiplier), 1<<r.Shift-1-offset+nudge
	term := func(multiplier, addend int64) *integer.Tensor {
		return b.by(schema.Add, b.by(schema.Mul, x, int32(multiplier)), int32(addend))
	}
	carry := b.by(schema.Div, term(multiplier%part, addend%part), part)
	carry = b.by(schema.Div, b.compute(schema.Add, carry, term(multiplier/part%part, addend/part%part)), part)
	return b.by(schema.Div, b.compute(schema.Add, carry, term(multiplier/part/part, addend/part/part)), -1<<(r.Shift-22))
}

// interpolate returns c.At(x − 32768).
func (b *builder) interpolate(x *integer.Tensor, c *integer.Curve) *integer.Tensor {
	var bases, slopes []int32
	for i, base := range c[:len(c)-1] {
		bases, slopes = append(bases, int32(base)*128+64), append(slopes, int32(c[i+1])-int32(base))
	}
	knot := b.by(schema.Div, x, 128)
	run := b.compute(schema.Add, x, b.by(schema.Mul, knot, -128))
	rise := b.compute(schema.Mul, run, b.pick(plain(x.Shape), knot, slopes, len(slopes)))
	return b.by(schema.Div, b.compute(schema.Add, rise, b.pick(plain(x.Shape), knot, bases, len(bases))), 128)
}
