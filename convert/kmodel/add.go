package kmodel

import (
	"errors"
	"math"
	"math/big"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// NewQuantizedAdd returns the add that nncase makes for tensors whose codes span
// the given ranges, each a least real and a greater one. On the board half of
// its negative sums come out two codes low, so [Write] chooses other constants.
func NewQuantizedAdd(add Add, a, b, out [2]float64) *QuantizedAdd {
	scaling := func(offset, factor float64) Scaling {
		multiplier, shift := quantizers.ValueAndShift(factor, 32, 32)
		return Scaling{int32(offset), int32(min(multiplier, math.MaxInt32)), int32(shift)}
	}
	scaleA, biasA := quantizers.ScaleBias(a[0], a[1], 8)
	scaleB, biasB := quantizers.ScaleBias(b[0], b[1], 8)
	scaleOut, biasOut := quantizers.ScaleBias(out[0], out[1], 8)
	return &QuantizedAdd{add, scaling(biasA, scaleB), scaling(biasB, scaleA), scaling(-biasOut, scaleOut/(scaleA*scaleB))}
}

// quantizeAdd turns an add of two dequantized tensors into a quantized add and
// one dequantize.
func quantizeAdd(n *node) ([]*node, error) {
	add, isAdd := n.Layer.(*Add)
	if !isAdd {
		return nil, nil
	}
	for _, b := range n.in {
		if _, ok := producedBy[*Dequantize](b); !ok {
			return nil, nil
		}
	}
	quantized, err := exactAdd(n.source, *add)
	if err != nil {
		return nil, err
	}
	sum := newNode(n.source, quantized, n.in[0].producer.in[0], n.in[1].producer.in[0])
	return []*node{
		sum, newNode(n.source, &Dequantize{elementwise(add.Count), affineOf(n.source.Output.Format)}, sum.result()),
	}, nil
}

// exactAdd moves the output's zero point into the inputs' offsets. The runtime's rounding shift is
// wrong for negative numbers, but the sum is then negative only where it saturates anyway.
func exactAdd(l *integer.Layer, add Add) (*QuantizedAdd, error) {
	op := l.Op.(*integer.Add)
	a, b := int64(op.A.Multiplier), int64(op.B.Multiplier)
	if op.Subtract {
		b = -b
	}
	if a <= 0 || b == 0 || op.LeftShift|op.A.Shift|op.B.Shift != 0 || op.Out.Multiplier != 1 || op.Out.Shift > 22 {
		return nil, errForeign
	}
	inverse := new(big.Int).ModInverse(big.NewInt(b), big.NewInt(a))
	if inverse == nil {
		return nil, errForeign
	}
	// Solve extraA × a + extraB × b = constant.
	constant := int64(zeroOf(l.Output.Format)) << op.Out.Shift
	extraB := constant % a * inverse.Int64() % a
	extraA := (constant - extraB*b) / a
	return &QuantizedAdd{
		Add:      add,
		ScaleA:   Scaling{Offset: int32(extraA) - zeroOf(l.Inputs[0].Format), Multiplier: int32(a)},
		ScaleB:   Scaling{Offset: int32(extraB) - zeroOf(l.Inputs[1].Format), Multiplier: int32(b)},
		ScaleOut: Scaling{Multiplier: 1, Shift: int32(op.Out.Shift)},
	}, nil
}

var errForeign = errors.New("its multipliers are not those of the k210 target")
