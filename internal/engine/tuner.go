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

	trying int           // which choice, or their number between trials
	left   int           // runs to time for this choice, or to make before the next trial
	trial  time.Duration // how long this trial has run
	start  time.Time
	warm   time.Duration                // how long this choice has run
	spent  [granularities]time.Duration // by each choice, once warm
}

const (
	// A choice is timed so many times, once it has run long enough to wake the workers.
	trialRuns, warmUp = 3, 200 * time.Microsecond
	// Trials are so many times their own length apart.
	restRatio = 40
	// The least that a pipeline takes, in vector instructions, to be worth sharing,
	// and the most that sharing a stage can cost.
	leastShared, mostOverhead = 1 << 15, 1 << 15
)

func newTuner(p *Pipeline) tuner {
	t := tuner{granularity: granularities - 1, left: trialRuns}
	for g := 0; g < granularities && p.times[granularities-1] >= leastShared; g++ {
		// One thread is always a choice, since the other cores may be busy.
		if g == granularities-1 || p.times[g] != p.times[g+1] && p.times[g] <= p.times[0]+len(p.stages)*mostOverhead {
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
	if t.trial, t.warm = t.trial+took, t.warm+took; t.warm < warmUp {
		return
	}
	if t.spent[t.trying] += took; t.trying > 0 && t.spent[t.trying] > slices.Min(t.spent[:t.trying]) {
		t.left = 1 // it has lost already
	}
	t.advance()
}

// advance counts a run, and after the last moves on to the next choice or to the best.
func (t *tuner) advance() {
	if t.left--; t.left > 0 {
		return
	}
	if t.trying = (t.trying + 1) % (len(t.choices) + 1); t.timing() {
		t.granularity, t.left, t.warm = t.choices[t.trying], trialRuns, 0
		return
	}
	spent := t.spent[:len(t.choices)]
	least := slices.Min(spent)
	t.granularity, t.left, t.trial = t.choices[slices.Index(spent, least)], int(restRatio*trialRuns*t.trial/least), 0
	clear(spent)
}
