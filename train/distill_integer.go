package train

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/freeze"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train/data"
)

// mostNoise is the error of a frozen teacher's answers, as a share of their
// energy, above which the float one teaches. It is 25 dB.
const mostNoise = 0.003

// A frozenTeacher gives a teacher's answers from its 8-bit form, in a fifth of the time.
type frozenTeacher struct {
	model    *integer.Model
	sessions []*integer.Session
	inputs   [][]float32
	answers  [][]float32
	rows     int
	task     func(part int, s *parallel.Scratch)
}

// freeze replaces the teacher's float program by an 8-bit model, if that computes the same values
// closely enough. The ranks measure the batch norms together, since one rank's shard may be too
// small for statistics. Each then freezes by itself, and all must succeed.
func (t *teacher) freeze(
	ctx context.Context, float *layers.Model, values []*graph.Value, source data.Source, r *run,
) error {
	o := r.Options
	b, live := newBatch(source, t.program.Inputs, t.program.Batch), t.program.BatchStatistics
	drawn := draw(source.Len(), calibrationSamples)
	if live {
		err := measureStatistics(o.Team, t.program, slices.Chunk(drawn, o.BatchSize), func(indices []int) (int, error) {
			indices = shard(o.Team, t.program, indices)
			return len(indices), shareError(o.Team, errors.Join(ctx.Err(), b.read(indices, r.augmenter, o.Seed)))
		})
		t.program.Shard = (cpu.Shard{})
		if err != nil {
			return err
		}
	}

	frozen := newFrozenTeacher(WithProgress(ctx, nil), float, values, source, t.program.Batch)
	rows := min(len(drawn), t.program.Batch)
	t.program.Pace, t.program.BatchStatistics = nil, false
	err := shareError(o.Team, errors.Join(ctx.Err(), b.read(drawn[len(drawn)-rows:], nil, 0), t.program.Forward(rows)))
	t.program.BatchStatistics = live
	if err != nil {
		return err
	}
	unfit := 0.0
	if frozen == nil || !frozen.matches(t.program, rows) {
		unfit = 1
	}
	sumOverRanks(o.Team, &unfit)
	if unfit == 0 {
		t.program, t.frozen, t.answers = nil, frozen, frozen.answers
	}
	return nil
}

// newFrozenTeacher returns nil if the model has no 8-bit form that gives the values.
func newFrozenTeacher(
	ctx context.Context, float *layers.Model, values []*graph.Value, source data.Source, rows int,
) *frozenTeacher {
	q, err := layers.Quantize(float, quantizers.Config{WeightBits: 8, ActivationBits: 8, Ranges: "minmax"})
	if err != nil {
		return nil
	}
	// The ranges come from all the samples that showed the teacher's skill: fewer may lack a rare class.
	if calibrateRanges(ctx, q, source, 0, alone{}, true) != nil {
		return nil
	}
	return freezeTeacher(q, values, rows)
}

// freezeTeacher freezes a calibrated model, with the values as its outputs. It returns nil if that
// fails, or if the frozen model does not compute one of them.
func freezeTeacher(q *layers.Model, values []*graph.Value, rows int) *frozenTeacher {
	m, err := freeze.Model(q)
	if err != nil {
		return nil
	}
	t := &frozenTeacher{model: m}
	names := map[string]string{} // freezing names an output after its layer
	for i, v := range plans.Of(q).Outputs {
		names[v.Name] = m.Outputs[i].Name
	}
	m.Outputs = nil
	for _, v := range values {
		name := cmp.Or(names[v.Name], v.Name)
		i := slices.IndexFunc(m.Layers, func(l *integer.Layer) bool {
			return l.Output.Name == name && l.Output.Size() == v.Size()
		})
		if i < 0 {
			return nil
		}
		m.Outputs = append(m.Outputs, m.Layers[i].Output)
		t.answers = append(t.answers, parallel.Make[float32](rows*v.Size()))
	}
	engine, err := integer.NewEngine(m)
	if err != nil {
		return nil
	}
	for range min(rows, runtime.GOMAXPROCS(0)) {
		t.sessions = append(t.sessions, engine.NewSession())
	}
	t.task = t.answerPart
	return t
}

// matches reports whether the teacher gives nearly the outputs that the program has.
// It spoils the answers.
func (t *frozenTeacher) matches(p *cpu.Program, rows int) bool {
	t.answer(p.Inputs, rows)
	for i, answers := range t.answers {
		got, s := answers[:rows*t.model.Outputs[i].Size()], new(parallel.Scratch)
		want := p.Outputs[i][:len(got)]
		kernel.Combine(got, 1, got, -1, want)
		if !(kernel.SumSquares(got, s) <= mostNoise*kernel.SumSquares(want, s)) {
			return false
		}
	}
	return true
}

func (t *frozenTeacher) answer(inputs [][]float32, rows int) {
	t.inputs, t.rows = inputs, rows
	parallel.For(len(t.sessions), t.task)
}

func (t *frozenTeacher) answerPart(part int, _ *parallel.Scratch) {
	session := t.sessions[part]
	for row, end := parallel.Split(t.rows, len(t.sessions), part); row < end; row++ {
		for i, in := range t.model.Inputs {
			_ = session.SetInput(i, t.inputs[i][row*in.Size():][:in.Size()]) // only another size is an error
		}
		session.Run()
		for i, out := range t.model.Outputs {
			_ = session.ReadOutput(i, t.answers[i][row*out.Size():][:out.Size()])
		}
	}
}
