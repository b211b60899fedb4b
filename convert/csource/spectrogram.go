package csource

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/spectrum"
)

// A spectrogram is what the template of that name reads.
type spectrogram struct {
	*integer.Spectrogram
	ID                        string
	Samples, Channels, Frames int
	Out                       *integer.Tensor
	// Stages has the calls of the transform, which leave the bins in the buffer Result and the other one Spare.
	Stages        []string
	Result, Spare string
}

// Buffer returns the words of each of the two buffers.
func (s spectrogram) Buffer() int { return spectrogramBuffer(s.Spectrogram) }

func spectrogramBuffer(op *integer.Spectrogram) int { return max(2*op.Bins(), op.Bands(), op.Length) }

// Padded reports whether a frame can reach beyond the samples.
func (s spectrogram) Padded() bool { return s.Pad != [2]int{} }

// Raised reports whether the powers have an exponent other than 1.
func (s spectrogram) Raised() bool { return s.Exponent != spectrum.Octave }

// Squared returns the C for whether the bins are stored as their powers.
func (s spectrogram) Squared() string {
	if s.Form.OfEnergy() {
		return "1"
	}
	return "0"
}

// Narrow reports whether 32 bits hold any code before it is saturated.
func (s spectrogram) Narrow() bool { return s.Shift > 32 }

// Linear reports whether the logarithms are undone.
func (s spectrogram) Linear() bool { return s.Form == spectrum.Energy || s.Form == spectrum.Root }

// Pivot returns [spectrum.Pivot].
func (spectrogram) Pivot() int { return spectrum.Pivot }

// HalfTurn returns [spectrum.HalfTurn].
func (spectrogram) HalfTurn() int { return spectrum.HalfTurn }

// CosineShift returns [spectrum.CosineShift].
func (spectrogram) CosineShift() int { return spectrum.CosineShift }

// spectrogram defines a function that takes each frame in turn from its samples to its codes.
func (f *file) spectrogram(id string, l *integer.Layer, op *integer.Spectrogram) {
	s := spectrogram{
		Spectrogram: op, ID: id, Out: l.Output, Result: "a", Spare: "b",
		Samples: l.Inputs[0].Shape[0], Channels: l.Inputs[0].Channels(), Frames: l.Output.Shape[0],
	}
	constants := func(name string, values []int16) {
		if len(values) > 0 {
			array(f, codeType(integer.Int16), id+"_"+name, values)
		}
	}
	constants("window", op.Window)
	constants("kernels", op.Kernels)
	constants("firsts", op.Firsts)
	constants("counts", op.Counts)
	constants("cosines", op.Cosines)
	if len(op.Counts) > 0 {
		constants("weights", append(slices.Clip(op.Weights), 0)) // C has no empty arrays
	}
	if op.Form.OfEnergy() {
		array(f, codeType(integer.Int32), id+"_logarithms", spectrum.Logarithms[:])
	}
	if op.Form == spectrum.Angle {
		array(f, codeType(integer.Int32), id+"_arctangents", spectrum.Arctangents[:])
	}
	if s.Linear() || s.Raised() && op.Form.OfEnergy() {
		array(f, codeType(integer.Int32), id+"_powers", spectrum.Powers[:])
	}
	if len(op.Window) > 0 {
		f.fourier(&s)
	}
	f.Definitions.WriteString(f.render("spectrogram", s))
}

// fourier defines the twiddle factors, each as a word with its sine above its cosine, and lists the stages.
func (f *file) fourier(s *spectrogram) {
	var turns []int32
	for pair := range slices.Chunk(spectrum.Twiddles(s.Size), 2) {
		turns = append(turns, pair[1]<<16|pair[0]&0xffff)
	}
	radices, table, done := spectrum.Radices(s.Size), at(s.ID+"_turns"), 1
	if s.Size&(s.Size-1) == 0 {
		turns = turns[:s.Size*3/4+1] // a radix of 4 goes no farther
	}
	array(f, codeType(integer.Int32), s.ID+"_turns", turns)
	for _, radix := range radices {
		run := s.Size / done / radix
		var stage callee
		switch {
		case done == 1 && radix%2 == 0:
			stage = callee{f.need(fmt.Sprint("fourier_first", radix)), fmt.Sprint(run)}
		case radix <= 5:
			stage = callee{f.need(fmt.Sprint("fourier_stage", radix)), table, join([]int{done, run}, ", ")}
		default:
			stage = callee{f.need("fourier_stage"), table, join([]int{radix, done, run}, ", ")}
		}
		s.Stages = append(s.Stages, stage.with([]string{s.Result, s.Spare}))
		s.Result, s.Spare, done = s.Spare, s.Result, done*radix
	}
	split := callee{f.need("fourier_split"), table, fmt.Sprint(s.Size), s.Squared()}
	s.Stages = append(s.Stages, split.with([]string{s.Result}))
}

// spectrogram adds the work of each part of one.
func (t tally) spectrogram(l *integer.Layer, op *integer.Spectrogram) {
	s := spectrogram{Spectrogram: op}
	frames := t.times(l.Output.Size() / op.Features())
	frames.add("frames", 1)
	channels, inside := l.Inputs[0].Channels(), 0
	for start := -op.Pad[0]; start+op.Length <= l.Inputs[0].Size()/channels; start += op.Stride {
		if start >= 0 {
			inside += channels
		}
	}
	windows := t.when(len(op.Window) > 0).times(op.Length)
	windows.add("samples", inside)
	windows.when(channels > 1).add("samples of several channels", inside)
	windows.add("samples of padded frames", l.Output.Size()/op.Features()-inside)
	frames.when(len(op.Window) > 0 && op.Length < op.Size).fill(4 * (op.Size - op.Length))
	frames.add("products with kernels", len(op.Kernels))
	if len(op.Window) > 0 {
		frames.add("points", op.Size)
		done := 1
		for _, radix := range spectrum.Radices(op.Size) {
			frames.when(done == 1 && radix == 4).add("points of a first stage of four", op.Size)
			frames.when(done > 1 && radix == 4).add("points of later stages of four", op.Size)
			frames.when(done > 1 && radix == 4).add("turns of stages of four", done)
			frames.when(radix == 3 || radix == 5).add("products of stages of three or five", op.Size*radix)
			frames.when(radix == 3 || radix == 5).add("turns of stages of three or five", done*radix*radix)
			frames.when(radix > 5).add("products of other stages", op.Size*radix)
			done *= radix
		}
	}
	frames.add("codes", op.Features())
	frames.when(s.Linear()).add("linear codes", op.Features())
	frames.when(op.Range > 0).add("codes kept in range", op.Features())
	frames.when(op.Form == spectrum.Angle).add("bins raised to a power", op.Bins()) // which costs about as much
	frames = frames.when(op.Form.OfEnergy())
	frames.add("bins", op.Bins())
	frames.when(s.Raised()).add("bins raised to a power", op.Bins())
	frames.add("bands", op.Bands())
	frames.when(len(op.Counts) > 0).add("weighed bands", op.Bands())
	frames.add("weights of bands", len(op.Weights))
	frames.add("cosines", len(op.Cosines))
}
