//go:build mpi

package mpi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-qat/qat/internal/launch"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// An outcome is what a rank ends with.
type outcome struct {
	Bits     string
	Weights  []float32
	Accuracy float64
	Start    int // the step that rank 0 began at
}

// work does a job. Both kinds end each epoch on a batch of one sample, which
// leaves ranks idle.
func work(t *testing.T, job string, team train.Team) (result outcome, err error) {
	o := train.Options{Epochs: 2, BatchSize: 32, Team: team, Callbacks: []train.Callback{func(p *train.Progress) error {
		if p.First {
			result.Start = p.Step
		}
		return nil
	}}}
	var m *layers.Model
	var set *data.Set
	if job == "quantized" {
		m, set = toy.Quantized(t, toy.Model(t, 8)), toy.Data(t, 1025)
		o.Epochs, o.LearningRate = 5, 0.01
	} else {
		m, set = toy.Model(t, 2000), toy.Data(t, 97) // wide enough for two buckets
		o.Optimizer = train.SGD{Momentum: 0.5}
		o.LearningRate = 0.02
		o.Augment = data.Augmentation{Flip: true, Shift: true}
	}
	if job == "die" || job == "resume" {
		o.Checkpoint, o.Resume = "checkpoints", true
	}
	if job == "die" && team.Rank() == 1 {
		o.Team = &mortal{team, 6}
	}
	if job == "fail" && team.Rank() == 1 {
		return result, errors.New("no data on this machine")
	}
	history, err := train.Fit(t.Context(), m, set, o)
	if err != nil {
		return result, err
	}
	metrics, err := train.Evaluate(t.Context(), m, set.Test)
	return outcome{toy.Bits(t, m, history), toy.Weights(m), metrics["accuracy"], result.Start}, err
}

// A mortal kills its process in the middle of a step.
type mortal struct {
	train.Team
	steps int
}

func (m *mortal) Wait() {
	m.steps--
	if m.steps == 0 {
		self, _ := os.FindProcess(os.Getpid())
		_ = self.Kill()
	}
	m.Team.Wait()
}

func TestRanks(t *testing.T) {
	if job, ok := os.LookupEnv("QAT_TEST_JOB"); ok {
		toy.Check(t, Run(func(team train.Team) error {
			result, err := work(t, job, team)
			text, _ := json.Marshal(result)
			return errors.Join(err, os.WriteFile(fmt.Sprint(job, team.Rank()), text, 0o644))
		}))
		return
	}
	site, err := launch.NewSite(os.Args[0])
	toy.Check(t, err)
	t.Cleanup(func() { toy.Check(t, os.RemoveAll(site.Folder)) })
	start := func(t *testing.T, job string, ranks int) ([]byte, error) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
		defer cancel()
		cmd := site.Command(ctx, ranks, "-test.run=^TestRanks$")
		cmd.Env = append(cmd.Env, "QAT_TEST_JOB="+job)
		out, err := cmd.CombinedOutput()
		if ctx.Err() != nil {
			t.Fatalf("the job hangs:\n%s", out)
		}
		return out, err
	}
	finish := func(t *testing.T, job string, ranks int) outcome {
		if out, err := start(t, job, ranks); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		all := make([]outcome, ranks)
		for rank := range all {
			text, err := os.ReadFile(filepath.Join(site.Folder, fmt.Sprint(job, rank)))
			toy.Check(t, errors.Join(err, json.Unmarshal(text, &all[rank])))
			if all[rank].Bits != all[0].Bits {
				t.Errorf("rank %d ends with other bits than rank 0", rank)
			}
		}
		return all[0]
	}

	float, err := work(t, "float", nil)
	toy.Check(t, err)
	quantized, err := work(t, "quantized", nil)
	toy.Check(t, err)
	matchesFloat := func(t *testing.T, got outcome) {
		// Only the order of float32 sums differs.
		d := toy.Distance(got.Weights, float.Weights)
		t.Logf("weights are within %.2g of one process's", d)
		if !(d < 1e-5) {
			t.Fail()
		}
	}
	for _, ranks := range []int{2, 3, 5} {
		t.Run(fmt.Sprint("float on ", ranks), func(t *testing.T) { matchesFloat(t, finish(t, "float", ranks)) })
		t.Run(fmt.Sprint("quantized on ", ranks), func(t *testing.T) {
			// A rounding that falls the other way sends training down another path, so
			// the bound is two standard errors of a difference on 1000 samples.
			got := finish(t, "quantized", ranks).Accuracy
			t.Logf("accuracy %v, and %v in one process", got, quantized.Accuracy)
			if got < 0.9 || math.Abs(got-quantized.Accuracy) > 0.015 {
				t.Fail()
			}
		})
	}
	t.Run("a rank dies and two resume", func(t *testing.T) {
		if out, err := start(t, "die", 3); err == nil {
			t.Fatalf("want the job to fail, got\n%s", out)
		}
		got := finish(t, "resume", 2)
		matchesFloat(t, got)
		if got.Start != 4 {
			t.Errorf("want to resume after the first epoch's 4 steps, got %d", got.Start)
		}
	})
	t.Run("a rank fails alone", func(t *testing.T) {
		out, err := start(t, "fail", 2)
		if err == nil || !strings.Contains(string(out), "rank 1: no data on this machine") {
			t.Errorf("want rank 1's error, got %v\n%s", err, out)
		}
	})
}
