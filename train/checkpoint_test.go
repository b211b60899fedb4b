package train

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/internal/toy"
)

// student returns a quantized model whose float form is worth imitating.
func student(t testing.TB, set *data.Set) *layers.Model {
	m := toy.Model(t, 8)
	_, err := Fit(t.Context(), m, set, Options{Epochs: 4, BatchSize: 16, LearningRate: 0.01})
	toy.Check(t, err)
	return toy.Quantized(t, m)
}

func cloneOf(t testing.TB, m *layers.Model) *layers.Model {
	clone, err := m.Clone()
	toy.Check(t, err)
	return clone
}

func resumable(folder string) Options {
	return Options{
		Epochs: 4, BatchSize: 16, Seed: 3, Augment: data.Augmentation{Flip: true, Shift: true}, ValidationSplit: 0.2,
		Checkpoint: folder, Resume: folder != "",
	}
}

func fitBits(t testing.TB, m *layers.Model, set *data.Set, o Options) string {
	t.Helper()
	history, err := Fit(t.Context(), m, set, o)
	toy.Check(t, err)
	return toy.Bits(t, m, history)
}

// fitUntil cancels a run once it has taken so many steps.
func fitUntil(t testing.TB, step int, m *layers.Model, set *data.Set, o Options) (*History, error) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o.Callbacks = append(o.Callbacks, func(p *Progress) error {
		if p.Step >= step {
			cancel()
		}
		return nil
	})
	return Fit(ctx, m, set, o)
}

func TestResumeAfterEveryStep(t *testing.T) {
	set := toy.Data(t, 90)
	for name, c := range map[string]struct {
		model  *layers.Model
		change func(*Options)
		check  func(*History) bool
	}{
		"distilled": {student(t, set), func(*Options) {}, func(h *History) bool { return h.Distilled }},
		"untrained": {toy.Quantized(t, toy.Model(t, 8)), func(o *Options) {
			o.Optimizer = SGD{Momentum: 0.9}
		}, func(h *History) bool { return !h.Distilled }},
		"stops early": {
			toy.Model(t, 8), func(o *Options) { o.Epochs, o.Patience, o.LearningRate = 30, 2, 0.1 },
			func(h *History) bool { return len(h.Epochs) < 30 },
		},
	} {
		t.Run(name, func(t *testing.T) {
			plain, o := resumable(""), resumable(t.TempDir())
			c.change(&plain)
			c.change(&o)
			want := fitBits(t, cloneOf(t, c.model), set, plain)

			var m *layers.Model
			var history *History
			for step, err := 0, context.Canceled; err != nil; step++ {
				if step%2 == 0 { // or else go on with the model as the last call left it
					m = cloneOf(t, c.model)
				}
				if history, err = fitUntil(t, step, m, set, o); !errors.Is(err, context.Canceled) {
					toy.Check(t, err)
				}
			}
			if !c.check(history) {
				t.Errorf("the run is not what its name says: %+v", history)
			}
			if toy.Bits(t, m, history) != want {
				t.Error("the broken run ends with other bits than the unbroken one")
			}
			if fitBits(t, cloneOf(t, c.model), set, o) != want {
				t.Error("resuming a finished run gives other bits")
			}
		})
	}
}

// TestKills runs itself in a process that saves at every step, so that many
// kills fall in the middle of a save.
func TestKills(t *testing.T) {
	set := toy.Data(t, 90)
	m := student(t, set)
	if folder, ok := os.LookupEnv("QAT_TEST_VICTIM"); ok {
		o := resumable(folder)
		o.CheckpointInterval = time.Nanosecond
		fmt.Println("ready")
		fmt.Println(fitBits(t, m, set, o))
		return
	}
	want := fitBits(t, m, set, resumable(""))

	// attempt reports whether the run finished before it was killed.
	attempt := func(folder string, life time.Duration) (finished bool, took time.Duration) {
		cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKills$")
		cmd.Env = append(os.Environ(), "QAT_TEST_VICTIM="+folder)
		pipe, err := cmd.StdoutPipe()
		toy.Check(t, errors.Join(err, cmd.Start()))
		out := bufio.NewReader(pipe)
		_, _ = out.ReadString('\n')
		start, timer := time.Now(), time.AfterFunc(life, func() { _ = cmd.Process.Kill() })
		result, err := out.ReadString('\n')
		finished, took = err == nil, time.Since(start)
		rest, _ := io.ReadAll(out)
		_ = cmd.Wait()
		killed := !timer.Stop()
		if finished && result != want+"\n" || !finished && !killed {
			t.Fatalf("want the bits of the unbroken run, got %.300s%.300s", result, rest)
		}
		return finished, took
	}
	_, whole := attempt(t.TempDir(), time.Minute)
	rng, kills, runs := rand.New(rand.NewPCG(5, 0)), 0, 0
	for ; kills < 50; runs++ {
		folder := t.TempDir()
		for tries := 1; ; tries, kills = tries+1, kills+1 {
			// Lives grow, so that a run ends even if the machine has slowed down.
			finished, _ := attempt(folder, time.Duration(rng.Int64N(int64(whole)*int64(tries)/16)))
			if finished {
				break
			}
		}
		left, _ := filepath.Glob(filepath.Join(folder, ".tmp*"))
		if left != nil {
			t.Errorf("killed saves remain: %v", left)
		}
	}
	t.Logf("%d kills in %d runs", kills, runs)
}

func wantFailure(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("want an error with %q, got %v", words, err)
	}
}

// halfDone returns a folder with a run that was stopped, and its checkpoint.
func halfDone(t testing.TB, m *layers.Model, set *data.Set) (folder string, file []byte) {
	folder = t.TempDir()
	if _, err := fitUntil(t, 7, cloneOf(t, m), set, resumable(folder)); !errors.Is(err, context.Canceled) {
		t.Fatalf("want the run canceled, got %v", err)
	}
	file, err := os.ReadFile(filepath.Join(folder, checkpointName))
	toy.Check(t, err)
	return folder, file
}

func TestResumeRefusesAnotherRun(t *testing.T) {
	set := toy.Data(t, 90)
	m := student(t, set)
	folder, file := halfDone(t, m, set)
	type job struct {
		Options
		m   *layers.Model
		set *data.Set
	}
	for words, change := range map[string]func(*job){
		"holds an earlier run":                               func(j *job) { j.Resume = false },
		"needs a checkpoint":                                 func(j *job) { j.Checkpoint = "" },
		"epochs differs: 4 in the checkpoint, 5 in this run": func(j *job) { j.Epochs = 5 },
		"batch size differs":                                 func(j *job) { j.BatchSize = 8 },
		"seed differs":                                       func(j *job) { j.Seed = 0 },
		"schedule differs":                                   func(j *job) { j.Schedule = Constant },
		"optimizer differs":                                  func(j *job) { j.Optimizer = SGD{} },
		"class weights differs":                              func(j *job) { j.ClassWeights = []float32{1, 2} },
		"number of samples differs: 90":                      func(j *job) { j.set = toy.Data(t, 91) },
		"content or scale differs": func(j *job) {
			j.set = &data.Set{Train: data.Scaled(set.Train, 2)}
		},
		`units of layer "dense" differs: 8`:   func(j *job) { j.m = toy.Quantized(t, toy.Model(t, 9)) },
		"quantization differs":                func(j *job) { j.m = toy.Model(t, 8) },
		"weights are not those that the run ": func(j *job) { j.m.Weights()[0].Data[0]++ },
	} {
		j := job{resumable(folder), cloneOf(t, m), set}
		change(&j)
		_, err := Fit(t.Context(), j.m, j.set, j.Options)
		wantFailure(t, err, words)
	}
	now, _ := os.ReadFile(filepath.Join(folder, checkpointName))
	if !bytes.Equal(now, file) {
		t.Error("a refused run changed the checkpoint")
	}

	o := resumable(folder)
	o.Callbacks = []Callback{func(*Progress) error {
		_, err := Fit(t.Context(), cloneOf(t, m), set, resumable(folder))
		return err
	}}
	_, err := Fit(t.Context(), cloneOf(t, m), set, o)
	wantFailure(t, err, "still going")

	// A run that is refused before its first step leaves nothing in the next one's way.
	o.Checkpoint = t.TempDir()
	o.Resume = false
	o.Callbacks = []Callback{func(*Progress) error { return errors.New("no such op") }}
	for range 2 {
		_, err = Fit(t.Context(), cloneOf(t, m), set, o)
		wantFailure(t, err, "no such op")
	}

	_, err = Fit(t.Context(), m, set, resumable(filepath.Join(folder, checkpointName, "below")))
	wantFailure(t, err, "making the checkpoint's folder")
}

func TestDamagedCheckpoint(t *testing.T) {
	set := toy.Data(t, 90)
	m := student(t, set)
	folder, file := halfDone(t, m, set)
	want := fitBits(t, cloneOf(t, m), set, resumable(""))
	rng := rand.New(rand.NewPCG(1, 1))
	for i := range 100 {
		broken := bytes.Clone(file)
		at := rng.IntN(len(file))
		if i%4 == 0 {
			broken = broken[:min(at, i*len(file))]
		} else {
			broken[at] ^= 1 << rng.IntN(8)
		}
		toy.Check(t, os.WriteFile(filepath.Join(folder, checkpointName), broken, 0o644))
		resumed := cloneOf(t, m)
		if history, err := Fit(t.Context(), resumed, set, resumable(folder)); err != nil {
			wantFailure(t, err, checkpointName+": the file is damaged")
		} else if toy.Bits(t, resumed, history) != want { // a date in the archive may change
			t.Errorf("damage %d went unnoticed, and changed the result", i)
		}
	}

	var future bytes.Buffer
	toy.Check(t, npy.Write(&future, map[string]npy.Array{"version": {Data: []int32{checkpointVersion + 1}}}))
	_, err := parseCheckpoint(future.Bytes())
	wantFailure(t, err, fmt.Sprint("want format version ", checkpointVersion))
}

// FuzzCheckpoint replaces the whole file, or one entry behind a valid checksum.
func FuzzCheckpoint(f *testing.F) {
	set := toy.Data(f, 90)
	m := student(f, set)
	_, file := halfDone(f, m, set)
	good, err := parseCheckpoint(file)
	toy.Check(f, err)
	f.Add("", file)
	for name, array := range good.arrays {
		if encoded, ok := array.Data.([]byte); ok {
			f.Add(name, encoded)
			f.Add(name, encoded[:len(encoded)/2])
		}
	}
	f.Fuzz(func(t *testing.T, entry string, content []byte) {
		defer oracle.Frugal(t)()
		c, _ := parseCheckpoint(file)
		if c.arrays[entry].Data != nil {
			c.arrays[entry] = npy.Array{Shape: []int{len(content)}, Data: content}
			var b bytes.Buffer
			toy.Check(t, npy.Write(&b, c.arrays))
			content = b.Bytes()
		}
		folder := t.TempDir()
		toy.Check(t, os.WriteFile(filepath.Join(folder, checkpointName), content, 0o644))
		_, err := fitUntil(t, 8, cloneOf(t, m), set, resumable(folder))
		if !errors.Is(err, context.Canceled) && !errors.Is(err, ErrDiverged) {
			wantFailure(t, err, "cannot resume from")
		}
	})
}
