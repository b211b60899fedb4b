package engine

import (
	"testing"
	"time"
)

func TestTunerFollowsTheFastestGranularity(t *testing.T) {
	times := [granularities]int{1 << 16, 1<<16 + 1, 1 << 17, 1 << 17}
	tuner := newTuner(&Pipeline{times: times, dispatches: make([]dispatch, 10)})
	for _, fastest := range []int{1, serial, 0} {
		const runs = 20000
		chosen := 0
		for range runs {
			chosen += flag(tuner.granularity == fastest)
			if tuner.timing() {
				tuner.record(time.Duration(30-10*flag(tuner.granularity == fastest)) * time.Microsecond)
			} else {
				tuner.End()
			}
		}
		if chosen < runs*85/100 {
			t.Errorf("granularity %d was the fastest, and had %d of %d runs", fastest, chosen, runs)
		}
	}
}

func TestTunerLeavesSmallPipelinesAlone(t *testing.T) {
	tuner := newTuner(&Pipeline{times: [granularities]int{500, 1000, 1000, 1000}})
	if tuner.timing() || tuner.granularity != serial {
		t.Errorf("a small pipeline is timed or shared: %+v", tuner)
	}
}
