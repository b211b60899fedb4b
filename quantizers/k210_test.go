package quantizers_test

import (
	"fmt"
	"testing"

	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/recorders"
)

func ExampleScaleBias() {
	fmt.Println(quantizers.ScaleBias(-1, 5, 8))
	// Output: 42.5 -42
}

func ExampleValueAndShift() {
	fmt.Println(quantizers.ValueAndShift(42.5, 32, 32))
	fmt.Println(quantizers.ValueAndShift(-177, 24, 15))
	fmt.Println(quantizers.ValueAndShift(1.0/1024, 16, 20))
	// Output:
	// 1426063360 25
	// -5799936 15
	// 1024 20
}

func TestK210InputsAreTheCamerasBytes(t *testing.T) {
	k210, err := quantizers.NewTarget(quantizers.Config{Target: "k210"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		lo, hi, span float32
		below        int32
	}{{0.05, 0.8, 1, 0}, {-0.9, 0.6, 2, 128}, {3.5, 200.5, 255, 0}, {0, 0.25, 0.25, 0}, {-2, 3, 5, 102}} {
		var h recorders.Histogram
		h.Record([]float32{c.lo, c.hi})
		q := quantizers.OutputQuantizer{Bits: 8, Fixed: true}
		q.Calibrate(k210, &h)
		if q.Step != c.span/255 || q.Below != c.below {
			t.Errorf("%v to %v: got a step of %v with %d below zero, want %v with %d",
				c.lo, c.hi, q.Step, q.Below, c.span/255, c.below)
		}
	}
}
