package train

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/layers"
)

// updateRules are the clipping, accumulation and averaging that Keras does around any optimizer's
// rule. Zero fields do nothing.
type updateRules struct {
	// ClipEach bounds the norm of each weight's gradient, and ClipValue each element.
	ClipEach, ClipValue float64
	// Accumulate is the number of steps whose gradients are averaged for one update.
	Accumulate int
	// Average is the momentum of a mean of the weights. That replaces them at the
	// end, and after every Overwrite updates.
	Average   float64
	Overwrite int
}

func savedUpdateRules(o layers.Optimizer) updateRules {
	s := settingsOf(o.Settings)
	t := updateRules{
		ClipEach:   s.number("clipnorm", 0),
		ClipValue:  s.number("clipvalue", 0),
		Accumulate: int(s.number("gradient_accumulation_steps", 0)),
	}
	if s["use_ema"] == true {
		t.Average, t.Overwrite = s.number("ema_momentum", 0.99), int(s.number("ema_overwrite_frequency", 0))
	}
	return t
}

// A piece is the part of a variable that one thread updates.
type piece struct {
	Update
	variable *cpu.Variable
	// rateScale multiplies each element's change. It is nil if all are 1.
	rateScale    []float32
	sum, average []float32 // for the updateRules, if they need them
	squares      float64   // of the gradient
	whole        []piece   // all the pieces of the variable
}

const pieceSize = 1 << 14

// cutPieces gives the trainer its pieces, with the rate scale of each weight that has one.
func (t *trainer) cutPieces(rateScales map[*graph.Param][]float32) {
	ends := []int{0}
	for _, v := range t.program.Variables {
		size := pieceSize
		if !isDivisible(t.Optimizer) {
			size = len(v.Data)
		}
		for lo := 0; lo < len(v.Data); lo += size {
			hi := min(lo+size, len(v.Data))
			p := piece{variable: v, Update: Update{Name: v.Name, Values: v.Data[lo:hi], Gradient: v.Grad[lo:hi]}}
			for range max(t.Optimizer.Slots(), Adam{}.Slots()) { // which the quantizers' steps use
				p.Slots = append(p.Slots, parallel.Make[float32](hi-lo))
			}
			if v.Param != nil {
				p.Shape = v.Param.Shape
			}
			rateScale := rateScales[v.Param]
			if rateScale != nil {
				p.rateScale = rateScale[lo:hi]
			}
			if t.updateRules.Accumulate > 1 {
				p.sum = make([]float32, hi-lo)
			}
			if t.updateRules.Average > 0 {
				p.average = slices.Clone(p.Values)
			}
			t.pieces = append(t.pieces, p)
		}
		ends = append(ends, len(t.pieces))
	}
	for i, end := range ends[1:] {
		for j := ends[i]; j < end; j++ {
			t.pieces[j].whole = t.pieces[ends[i]:end]
		}
	}
}

// state lists what a piece carries from step to step.
func (p *piece) state() [][]float32 { return append(slices.Clip(p.Slots), p.sum, p.average) }

// updates returns the number of updates after so many steps, and whether the last made one.
func (t *trainer) updates(steps int) (n int, due bool) {
	each := max(t.updateRules.Accumulate, 1)
	return steps / each, steps%each == 0
}

// regularize completes the gradients, and returns the norm of the weights'.
func (t *trainer) regularize() float64 {
	parallel.For(len(t.pieces), t.regularizeTask)
	sum := 0.0
	for i := range t.pieces {
		p := &t.pieces[i]
		if p.variable.Param != nil || math.IsNaN(p.squares*0) {
			sum += p.squares
		}
	}
	return math.Sqrt(sum)
}

func (t *trainer) regularizePiece(i int, s *parallel.Scratch) {
	p := &t.pieces[i]
	w := p.variable.Param
	if w != nil && t.penalized {
		if w.L2 != 0 {
			kernel.Combine(p.Gradient, 1, p.Gradient, 2*w.L2, p.Values)
		}
		for j := 0; w.L1 != 0 && j < len(p.Values); j++ {
			v := p.Values[j]
			p.Gradient[j] += w.L1 * v / max(v, -v, math.SmallestNonzeroFloat32)
		}
	}
	if p.sum != nil {
		kernel.Combine(p.sum, 1, p.sum, 1/float32(t.updateRules.Accumulate), p.Gradient)
		copy(p.Gradient, p.sum)
	}
	p.squares = kernel.SumSquares(p.Gradient, s)
}

// update takes the optimizer's step, if one is due.
func (t *trainer) update() {
	_, due := t.updates(t.taken)
	if !due {
		return
	}
	if isDivisible(t.Optimizer) {
		parallel.For(len(t.pieces), t.updateTask)
	} else {
		for i := range t.pieces {
			t.scratch.Reset()
			t.updatePiece(i, &t.scratch)
		}
	}
	t.model.Constrain()
}

func (t *trainer) updatePiece(i int, s *parallel.Scratch) {
	p := &t.pieces[i]
	p.Step, _ = t.updates(t.taken)
	if p.variable.Param == nil {
		t.updateSteps(p, s)
		return
	}
	t.clip(p)
	p.Rate = t.rate
	if p.rateScale == nil {
		t.Optimizer.Update(&p.Update)
	} else {
		before := parallel.Borrow[float32](s, len(p.Values))
		copy(before, p.Values)
		t.Optimizer.Update(&p.Update)
		kernel.Combine(p.Values, 1, p.Values, -1, before)
		kernel.Multiply(p.Values, p.Values, p.rateScale)
		kernel.Add(p.Values, p.Values, before)
	}
	clear(p.sum)
	if p.average == nil {
		return
	}
	keep := float32(t.updateRules.Average) * float32(min(p.Step-1, 1))
	kernel.Combine(p.average, keep, p.average, 1-keep, p.Values)
	every := t.updateRules.Overwrite
	if every > 0 && p.Step%every == 0 {
		copy(p.Values, p.average)
	}
}

func (t *trainer) clip(p *piece) {
	limit, norm := t.ClipNorm, t.norm
	if t.updateRules.ClipEach > 0 {
		squares := 0.0
		for i := range p.whole {
			squares += p.whole[i].squares
		}
		limit, norm = t.updateRules.ClipEach, math.Sqrt(squares)
	}
	if limit > 0 && norm > limit {
		kernel.Scale(p.Gradient, float32(limit/norm), p.Gradient)
	}
	most := float32(t.updateRules.ClipValue)
	if most > 0 {
		kernel.Ramp(p.Gradient, p.Gradient, 1, 0, -most, most)
	}
}

// updateSteps moves the logarithms of a quantizer's steps, until those are fixed.
func (t *trainer) updateSteps(p *piece, s *parallel.Scratch) {
	if t.program.Deployed {
		return
	}
	change := parallel.Borrow[float32](s, len(p.Values))
	clear(change)
	Adam{}.Update(&Update{
		Values:   change,
		Gradient: p.Gradient,
		Slots:    p.Slots,
		Rate:     t.stepRate * t.rate / t.LearningRate,
		Step:     p.Step,
	})
	for j, c := range change {
		p.Values[j] *= 1 + c + c*c/2
	}
}

// takeAverages replaces the weights by their means, if the updateRules keep those.
func (t *trainer) takeAverages() {
	for i := range t.pieces {
		copy(t.pieces[i].Values, t.pieces[i].average)
	}
}
