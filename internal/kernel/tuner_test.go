package kernel

import (
	"testing"
	"time"
)

func TestTunerFollowsTheFastestGrain(t *testing.T) {
	tuner := newTuner(&Program{times: [grains]int{1 << 16, 1<<16 + 1, 1 << 17, 1 << 17}, steps: make([]step, 10)})
	for _, fastest := range []int{1, grains - 1, 0} {
		const runs = 20000
		chosen := 0
		for range runs {
			chosen += flag(tuner.grain == fastest)
			if tuner.timing() {
				tuner.record(time.Duration(30-10*flag(tuner.grain == fastest)) * time.Microsecond)
			} else {
				tuner.End()
			}
		}
		if chosen < runs*85/100 {
			t.Errorf("grain %d was the fastest, and had %d of %d runs", fastest, chosen, runs)
		}
	}
}

func TestTunerLeavesSmallProgramsAlone(t *testing.T) {
	if tuner := newTuner(&Program{times: [grains]int{500, 1000, 1000, 1000}}); tuner.timing() || tuner.grain != grains-1 {
		t.Errorf("a small program is timed or shared: %+v", tuner)
	}
}
