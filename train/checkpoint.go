package train

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/moby/sys/atomicwriter"

	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

// checkpointName is the file in [Options.Checkpoint].
const checkpointName = "checkpoint.npz"

// state names all that training carries from one step to the next. An entry is
// a snapshot, whose slices are refilled in place, or a pointer to what
// encoding/gob takes. Data order, augmentation, dropout and the learning rate
// follow from the seed and the step.
func (r *run) state() map[string]any {
	entries := map[string]any{
		"model":           snapshot(mutable(r.model)),
		"optimizer":       r.perWeight((*piece).state),
		"optimizer_steps": &r.taken,
		"last_epoch":      r.last.values,
		"best_epoch":      r.best.values,
		"step":            &r.progress.Step,
		"epoch":           &r.progress.Epoch,
		"loss":            &r.progress.Loss,
		"loss_sum":        &r.lossSum,
		"history":         r.history,
		"live_statistics": &r.program.BatchStatistics,
		"deployed":        &r.program.Deployed,
	}
	if r.strategy.Follows {
		entries["last_quantizers"], entries["best_quantizers"] = &r.last.quantizers, &r.best.quantizers
	}
	return entries
}

// perWeight lists what the trainer keeps for each piece of its variables.
func (t *trainer) perWeight(of func(*piece) [][]float32) (s snapshot) {
	for i := range t.pieces {
		s = append(s, of(&t.pieces[i])...)
	}
	return s
}

// A checkpointer saves a run, and brings it back. Only rank 0 touches the folder.
type checkpointer struct {
	path     string // empty without checkpoints
	lock     *flock.Flock
	settings settings
	start    modelState // the model as it came
	weights  string     // its digest
	saved    time.Time

	// These are of the run that is resumed, if any.
	found          *checkpoint
	strategy       *strategy
	quantizers     map[string]layers.TensorState
	plainOptimizer bool
}

// open fills in the options' defaults, checks that all ranks were given the same job, and locks the
// folder. If there is a run to resume, it resets m to the state in which that run began, so that
// setting up gives the same result again.
func (k *checkpointer) open(m *layers.Model, source data.Source, given Options, samples int) (Options, error) {
	o, unfit := given.withDefaults(m, m.Compiled.Optimizer, samples)
	if o.Checkpoint == "" && o.Team.Size() == 1 {
		return o, unfit
	}
	k.start, k.weights = stateOf(m), digest(mutable(m))
	var err error
	k.settings, err = describe(m, source, o)
	if err := shareError(o.Team, err); err != nil {
		return o, err
	}
	if err := k.settings.checkTeam(k.weights, o); err != nil || o.Checkpoint == "" {
		return o, cmp.Or(err, unfit)
	}

	k.path = filepath.Join(o.Checkpoint, checkpointName)
	var file []byte
	if o.Team.Rank() == 0 {
		file, err = k.claim(o.Resume)
	}
	if err := shareError(o.Team, err); err != nil {
		return o, err
	}
	file = o.Team.Broadcast(0, file)
	if len(file) == 0 {
		return o, unfit
	}
	var was origin
	if k.found, err = parseCheckpoint(file); err == nil {
		err = k.found.load("origin", &was)
	}
	if err == nil && k.found.version == 1 {
		was.migrate(k.found, m, source)
	}
	if err == nil && was.PlainOptimizer {
		o, err = withPlainOptimizer(given, m, samples)
		k.settings, unfit = describe(m, source, o)
	}
	if err = cmp.Or(err, unfit); err == nil {
		err = k.rewind(m, was, &o)
	}
	return o, k.explain(err)
}

// claim locks the folder, and returns the checkpoint in it, if any.
func (k *checkpointer) claim(resume bool) ([]byte, error) {
	folder := filepath.Dir(k.path)
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, fmt.Errorf("making the checkpoint's folder: %w", err)
	}
	// Some cluster file systems have no locks, and must do without.
	k.lock = flock.New(filepath.Join(folder, "lock"))
	if locked, err := k.lock.TryLock(); err == nil && !locked {
		return nil, fmt.Errorf("%s is in use by a run that is still going", folder)
	}
	entries, _ := os.ReadDir(folder)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), ".tmp-"+checkpointName) { // a save that was killed
			_ = os.Remove(filepath.Join(folder, e.Name()))
		}
	}
	switch file, err := memory.ReadFile(k.path, 2); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !resume:
		return nil, fmt.Errorf("%s holds an earlier run: resume it, delete it, or name another folder", k.path)
	case len(file) == 0:
		return nil, k.explain(damaged(errors.New("it is empty")))
	default:
		return file, nil
	}
}

// An origin is what a run is set up from, before its state is restored. Its fields' names are part
// of the file format.
type origin struct {
	Settings     settings
	Course       strategy
	LearningRate float64
	// StartQuantizers are those of the model as it came, and Quantizers those that the run gave it.
	StartQuantizers, Quantizers map[string]layers.TensorState
	// Either of these weights may resume the run: those that it began with, or
	// those that it left in the model.
	StartWeights, SavedWeights string

	// Distilled is all that version 1 stored of the strategy. PlainOptimizer marks a run that began
	// under version 1.
	Distilled, PlainOptimizer bool
}

func (k *checkpointer) rewind(m *layers.Model, was origin, o *Options) error {
	if err := was.Settings.compare(k.settings, "the checkpoint", "this run"); err != nil {
		return err
	}
	if k.weights != was.StartWeights && k.weights != was.SavedWeights {
		return errors.New("the model's weights are not those that the run began with")
	}
	o.LearningRate, o.rateIsDefault = was.LearningRate, false
	k.weights = was.StartWeights
	k.strategy = &was.Course
	k.quantizers = was.Quantizers
	k.plainOptimizer = was.PlainOptimizer
	if err := k.found.load("start", snapshot(mutable(m)[:len(m.Weights())])); err != nil {
		return err
	}
	if plans.Of(m).Target != nil {
		if err := m.SetQuantizerState(was.StartQuantizers); err != nil {
			return damaged(err)
		}
	}
	k.start = stateOf(m)
	return nil
}

// restore puts a run that has been set up where the checkpoint left it.
func (k *checkpointer) restore(r *run) error {
	if k.found == nil {
		return nil
	}
	defer func() { k.found = nil }()
	for name, value := range r.state() {
		if err := k.found.load(name, value); err != nil {
			return k.explain(err)
		}
	}
	p := r.progress
	if p.Step < 0 || p.Step > p.Steps || len(r.history.Epochs) != p.Step/r.stepsPerEpoch() {
		return k.explain(damaged(fmt.Errorf("it has %d epochs at step %d of %d",
			len(r.history.Epochs), p.Step, p.Steps)))
	}
	k.saved = time.Now()
	return nil
}

func (k *checkpointer) explain(err error) error {
	if err != nil {
		err = fmt.Errorf("cannot resume from %s: %w", k.path, err)
	}
	return err
}

// save replaces the checkpoint, if it is older than age.
func (k *checkpointer) save(r *run, age time.Duration) error {
	if k.path == "" || r.Team.Rank() != 0 || time.Since(k.saved) < age {
		return nil
	}
	entries := r.state()
	entries["start"] = k.start.Weights
	entries["origin"] = &origin{
		Settings: k.settings, Course: r.strategy, LearningRate: r.LearningRate, PlainOptimizer: k.plainOptimizer,
		StartQuantizers: k.start.Quantizers, Quantizers: r.model.QuantizerState(),
		StartWeights: k.weights, SavedWeights: digest(mutable(r.model)),
	}
	file, err := formatCheckpoint(entries)
	if err == nil {
		err = atomicwriter.WriteFile(k.path, file, 0o644)
	}
	if err != nil {
		return fmt.Errorf("saving the checkpoint %s: %w", k.path, err)
	}
	k.saved = time.Now()
	return nil
}

func (k *checkpointer) close() {
	if k.lock != nil {
		_ = k.lock.Close() // it ends with the process anyway
	}
}
