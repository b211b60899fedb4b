package recorders_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/go-qat/qat/recorders"
)

func ExampleHistogram() {
	var h recorders.Histogram
	h.Record([]float32{0, 1, 1})
	h.Record([]float32{-700})
	fmt.Println(h.Min, h.Max, h.Fractional)
	for centre, count := range h.Bins() {
		fmt.Printf("%v near %.0f\n", count, math.Floor(centre))
	}
	// Output:
	// -700 1 false
	// 1 near -700
	// 2 near 1
}

func TestHistogramOfLargeBatchSeesEveryChannel(t *testing.T) {
	const channels = 6
	values := make([]float32, channels<<17)
	for i := range values {
		values[i] = float32(1 + i%channels)
	}
	values[12345] = -9
	var h recorders.Histogram
	h.Record(values)
	bins := 0
	for centre, count := range h.Bins() {
		if centre > 0 && math.Abs(count/(1<<17)-1) < 0.01 {
			bins++
		}
	}
	if bins != channels || h.Min != -9 {
		t.Errorf("got %d full bins and a minimum of %v, want %d and -9", bins, h.Min, channels)
	}
}

func TestHistogramNotesWhatIsNotFinite(t *testing.T) {
	for _, v := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		var h recorders.Histogram
		h.Record([]float32{1, float32(v), 2})
		if !h.NonFinite {
			t.Errorf("%v went unnoticed", v)
		}
	}
}
