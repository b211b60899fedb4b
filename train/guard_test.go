package train

import (
	"math"
	"testing"
)

// lowerBy returns folds whose mean is below zero by so many standard errors.
func lowerBy(errors float64) []float64 {
	scores := make([]float64, folds)
	for i := range scores {
		scores[i] = float64(1-i%2*2) - errors/math.Sqrt(folds-1)
	}
	return scores
}

func TestVerdictWeighsAllMeasures(t *testing.T) {
	for _, c := range []struct {
		name                        string
		newTask                     bool
		loss, nearer, agrees, right float64
		samples                     int
		want                        bool
	}{
		{"a slightly greater distance, and better answers", false, 0.2, -0.2, 0.7, 1.2, 500, true},
		{"a slightly smaller distance, and worse answers", false, 0, 0.2, -0.7, -0.5, 500, false},
		{"a lost class", false, 0, 5, 1, -1.1, 500, false},
		{"a clearly greater distance", false, 0, -1.1, 1, 1, 500, false},
		{"a significantly lower loss", false, 2.1, -5, -5, 0, 500, true},
		{"a significantly higher loss", false, -2.1, 5, 5, 0, 500, false},
		{"a new task", true, 0.1, -5, -5, 0, 500, true},
		{"few samples", false, 0, 1.9, 1, 1, 15, false},
		{"few samples, and a clear gain", false, 0, 2.1, 0, 0, 15, true},
	} {
		zeros := make([]float64, folds)
		before := foldScores{zeros, zeros, zeros, zeros}
		after := foldScores{lowerBy(c.nearer), lowerBy(c.loss), lowerBy(c.agrees), lowerBy(c.right)}
		got := strategy{Labels: true, NewTask: c.newTask}.prefersTrained(before, after, c.samples)
		if got != c.want {
			t.Errorf("%s: the trained model is kept: %v, want %v", c.name, got, c.want)
		}
	}
}

func TestOneChangedAnswerIsNoVeto(t *testing.T) {
	zeros := make([]float64, folds)
	for i := range 100 {
		flipped := make([]float64, folds)
		flipped[i%folds] = 1 / float64(i+3)
		before := foldScores{distance: zeros, disagreement: zeros, mistakes: zeros}
		after := foldScores{distance: lowerBy(10), disagreement: flipped, mistakes: flipped}
		if !(strategy{}).prefersTrained(before, after, 500) {
			t.Fatalf("a rise of %v in one fold has undone the training", flipped[i%folds])
		}
	}
}

func TestOneSampleDecidesOnlyANewTask(t *testing.T) {
	worse, better := []float64{2}, []float64{1}
	before, after := foldScores{worse, worse, worse, worse}, foldScores{better, better, better, better}
	for _, newTask := range []bool{false, true} {
		if (strategy{Labels: true, NewTask: newTask}).prefersTrained(before, after, 1) != newTask {
			t.Errorf("with a new task of %v, want that verdict", newTask)
		}
	}
}
