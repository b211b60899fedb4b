package engine

import (
	"slices"
	"time"
)

// A tuner finds by trial the granularity at which a pipeline runs fastest. What sharing
// costs depends on how near the cores are and on what else they do, and in a
// virtual machine both change from minute to minute.
type tuner struct {
	granularity int
	choices     []int // the granularities that could be the fastest

	trying int           // the choice being timed, or len(choices) between trials
	left   int           // runs to time for this choice, or to make before the next trial
	trial  time.Duration // how long this trial has run
	warm   time.Duration // how long this choice has run
	start  time.Time     // of this run

	spent [granularities]time.Duration // by each choice, once warm
}

const (
	// A choice is timed trialRuns times, after a warmUp that wakes the workers.
	trialRuns, warmUp = 3, 200 * time.Microsecond
	// The time between trials is restRatio times the length of one.
	restRatio = 40
	// The least that a pipeline takes, in vector instructions, to be worth sharing,
	// and the most that sharing a dispatch can cost.
	leastShared, mostOverhead = 1 << 15, 1 << 15
)

func newTuner(p *Pipeline) tuner {
	t := tuner{granularity: serial, left: trialRuns}
	for g := 0; g < granularities && p.times[serial] >= leastShared; g++ {
		// One thread is always a choice, since the other cores may be busy.
		if g == serial || p.times[g] != p.times[g+1] && p.times[g] <= p.times[0]+len(p.dispatches)*mostOverhead {
			t.choices = append(t.choices, g)
		}
	}
	if t.choices != nil {
		t.granularity = t.choices[0]
	}
	return t
}

// Begin goes before each whole run.
func (t *tuner) Begin() {
	if t.timing() {
		t.start = time.Now()
	}
}

// End goes after each whole run.
func (t *tuner) End() {
	if t.timing() {
		t.record(time.Since(t.start))
	} else if len(t.choices) > 1 {
		t.advance()
	}
}

func (t *tuner) timing() bool { return len(t.choices) > 1 && t.trying < len(t.choices) }

func (t *tuner) record(took time.Duration) {
	took = max(took, time.Microsecond) // the clock may be coarse
	t.trial += took
	t.warm += took
	if t.warm < warmUp {
		return
	}
	t.spent[t.trying] += took
	if t.trying > 0 && t.spent[t.trying] > slices.Min(t.spent[:t.trying]) {
		t.left = 1 // it has lost already
	}
	t.advance()
}

// advance counts a run, and after the last moves on to the next choice or to the best.
func (t *tuner) advance() {
	t.left--
	if t.left > 0 {
		return
	}
	t.trying = (t.trying + 1) % (len(t.choices) + 1)
	if t.timing() {
		t.granularity, t.left, t.warm = t.choices[t.trying], trialRuns, 0
		return
	}
	spent := t.spent[:len(t.choices)]
	least := slices.Min(spent)
	t.granularity = t.choices[slices.Index(spent, least)]
	t.left, t.trial = int(restRatio*trialRuns*t.trial/least), 0
	clear(spent)
}
