package tflite

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/sigmoid16"
)

// This file tabulates TFLite Micro's functions of one code.

// tabulate returns the table of f, which works on codes less their zero points.
func tabulate(name string, y, x *integer.Tensor, f func(v int64) int64) *integer.Table {
	full := activated(y, schema.FusedNone)
	return integer.NewTable(name, x.Type, func(code int32) int32 { return full.Saturate(f(int64(code - x.Zero))) })
}

// expectOutput checks the format that a kernel takes for granted.
func expectOutput(y *integer.Tensor, scale float32, zero int32) error {
	if y.Type == integer.Int16 {
		scale, zero = 1.0/32768, 0
	}
	if y.Scale != scale || y.Zero != zero {
		return fmt.Errorf("want an output at scale %v and zero point %d, got %v and %d", scale, zero, y.Scale, y.Zero)
	}
	return nil
}

func logistic(y, x *integer.Tensor) (*integer.Table, error) {
	if err := expectOutput(y, 1.0/256, -128); err != nil {
		return nil, err
	}
	if x.Type == integer.Int16 {
		return tabulate("sigmoid", y, x, sigmoid16.Logistic(sigmoid16.NewStretch(x.Scale, 0))), nil
	}
	return tabulate("sigmoid", y, x, integer.FixedLogistic(x.Scale)), nil
}

func tanh(y, x *integer.Tensor) (*integer.Table, error) {
	if err := expectOutput(y, 1.0/128, 0); err != nil {
		return nil, err
	}
	if x.Type == integer.Int16 {
		return tabulate("tanh", y, x, sigmoid16.Tanh(sigmoid16.NewStretch(x.Scale, 1))), nil
	}
	return tabulate("tanh", y, x, integer.FixedTanh(x.Scale)), nil
}

// hardSwish works in 16-bit fixed point, on the input times 128.
func hardSwish(y, x *integer.Tensor) (*integer.Table, error) {
	fine := float64(x.Scale) / 128
	toOutput, toGate := rescale(fine/float64(y.Scale)).Narrow(), rescale(fine/(3.0/32768)).Narrow()
	if x.Type != integer.Int8 || toOutput.Shift < 15 {
		return nil, fmt.Errorf("want int8 and an output scale above %v, got %v at %v", fine, x.Type, y.Scale)
	}
	times := func(v int64, m int32) int64 { return (v*int64(m) + 1<<14) >> 15 }
	return tabulate("hard_swish", y, x, func(v int64) int64 {
		v <<= 7
		var gate int64
		left := 15 - toGate.Shift
		if left > 0 {
			gate = saturate16(times(saturate16(v<<(left-1)), toGate.Multiplier) << 1)
		} else {
			gate = away(times(v, toGate.Multiplier), -left)
		}
		return away((gate+1<<15)>>1*times(v, toOutput.Multiplier)/(1<<15), toOutput.Shift-15)
	}), nil
}

func saturate16(v int64) int64 { return min(max(v, math.MinInt16), math.MaxInt16) }

// away divides by 2^n, halves away from zero.
func away(v int64, n int) int64 { return int64(math.Round(math.Ldexp(float64(v), -n))) }
