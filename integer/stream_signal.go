package integer

import (
	"errors"
	"reflect"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// A signal is a tensor of the window's model, as it passes through the streaming one.
//
// Its rows are its positions in time. With n rows in the chunk, call c (from 0) gives those
// from c×n − lag on. Rows before 0 mean nothing. If lag is negative, the rows up to −lag
// come before the first call, and so follow from padding alone.
//
// A summary has no time axis. Its chunk is the whole tensor, from call number lag on.
type signal struct {
	whole, chunk *Tensor
	axis, lag    int
	// causal counts the first rows, which see no padding at the window's end.
	// cause names the layer that pads the others, or that made a summary.
	causal int
	cause  string
	start  start
}

// A start counts the first rows of a signal, which depend on where the window begins, and names the layer that
// makes them so. A summary has some or none.
type start struct {
	rows  int
	layer string
}

// longer returns the start that has more rows.
func (a start) longer(b start) start {
	if b.rows > a.rows {
		return b
	}
	return a
}

// resampled returns the start of a signal that has to rows for every from of these.
func (a start) resampled(to, from int) start {
	return start{roundUp(a.rows*to, from) / from, a.layer}
}

const noAxis = -1

func (x *signal) summarizes() bool { return x.axis == noAxis }

// steps returns the rows of the whole tensor.
func (x *signal) steps() int { return x.whole.Shape[x.axis] }

// rows returns those of each call.
func (x *signal) rows() int {
	if x.summarizes() {
		return 1
	}
	return x.chunk.Shape[x.axis]
}

// resampled returns the signal of a tensor that has to rows for every from of x. Its chunk is still to be computed.
func (x *signal) resampled(whole *Tensor, axis, to, from int) *signal {
	return &signal{
		whole: whole, chunk: whole.resized(axis, x.rows()/from*to), axis: axis, lag: x.lag / from * to,
		causal: x.causal * to / from, cause: x.cause, start: x.start.resampled(to, from),
	}
}

// resized returns a copy of t with another length on one axis.
func (t *Tensor) resized(axis, length int) *Tensor {
	shape := slices.Clone(t.Shape)
	shape[axis] = length
	y := t.Like(shape)
	y.Name, y.Clipped = t.Name, t.Clipped
	return y
}

func (t *Tensor) clone() *Tensor { return new(*t) }

// shared adds a layer, unless there is one like it, and returns its output. Readers of one
// tensor then share the rows that they keep of it.
func (s *streamer) shared(op Op, out *Tensor, in ...*Tensor) *Tensor {
	for _, l := range s.Model.Layers {
		same := slices.Equal(l.Inputs, in) && slices.Equal(l.Output.Shape, out.Shape) && l.Output.Format == out.Format
		if same && reflect.DeepEqual(l.Op, op) {
			return l.Output
		}
	}
	return s.Add(s.name, op, out, in...)
}

// roundUp returns the least multiple of a positive step that is at least n.
func roundUp(n, step int) int { return n + (step-n%step)%step }

// ramp returns n numbers that rise from first by step.
func ramp(first, n, step int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = first + i*step
	}
	return numbers
}

// needCausal fails if one of the first rows of x depends on where the window ends.
func (s *streamer) needCausal(x *signal, rows int) {
	if x.causal < rows {
		s.refuse(x.cause, errors.New(`it pads the end of the window, which a stream never reaches; `+
			`give it "causal" or "valid" padding`))
	}
}

// needMultiple reports whether the rows of each call are a multiple of n, and else asks for more frames.
func (s *streamer) needMultiple(x *signal, n int) bool {
	if x.rows()%n != 0 {
		s.fail(tooFewFrames(n / shapes.GCD(x.rows(), n)))
	}
	return s.err == nil
}

// take returns some positions of an axis of x.
func (s *streamer) take(x *Tensor, axis int, indices []int) *Tensor {
	if slices.Equal(indices, ramp(0, x.Shape[axis], 1)) {
		return x
	}
	y := x.resized(axis, len(indices))
	y.Name = s.name + "/rows"
	return s.Add(s.name, &Take{Axis: axis, Indices: indices}, y, x)
}

// recall returns, in call c, row c×n − lag + i of x for each of the offsets i. None may be still to come.
func (s *streamer) recall(x *signal, lag int, offsets []int) *Tensor {
	if lag > x.lag {
		return s.take(s.buffered(x, lag-x.lag), x.axis, offsets)
	}
	indices := slices.Clone(offsets)
	for i := range indices {
		indices[i] += x.lag - lag
	}
	return s.take(x.chunk, x.axis, indices)
}

// delayed returns x with a lag that is no less than its own.
func (s *streamer) delayed(x *signal, lag int) *signal {
	if lag == x.lag {
		return x
	}
	late := *x
	if x.summarizes() {
		row := &signal{chunk: s.Reshape(s.name, x.chunk, []int{1, x.chunk.Size()}), lag: x.lag}
		late.chunk = s.Reshape(s.name, s.delayed(row, lag).chunk, x.chunk.Shape)
	} else {
		late.chunk = s.recall(x, lag, ramp(0, x.rows(), 1))
	}
	late.lag = lag
	return &late
}

// gathered returns a summary of some rows of x, which is ready once the last of them has come.
func (s *streamer) gathered(x *signal, first, count int) *signal {
	s.needCausal(x, first+count)
	call := max(first+count-1+x.lag, 0) / x.rows()
	y := &signal{chunk: s.recall(x, call*x.rows()-first, ramp(0, count, 1)), axis: noAxis, lag: call, cause: s.name}
	if first < x.start.rows {
		y.start = start{1, x.start.layer}
	}
	return y
}

// A buffer is a chunk after the rows that came before it, which a state keeps.
type buffer struct {
	chunk, joined *Tensor
	state         State
}

// buffered returns the chunk of x after so many earlier rows.
func (s *streamer) buffered(x *signal, earlier int) *Tensor {
	state := State{Input: x.chunk.resized(x.axis, earlier), Initial: s.past(x, earlier)}
	for _, b := range s.buffers {
		same := slices.Equal(b.state.Input.Shape, state.Input.Shape) && slices.Equal(b.state.Initial, state.Initial)
		if b.chunk == x.chunk && same {
			return b.joined
		}
	}
	in := state.Input
	in.Name, in.Min, in.Max = s.name+"/state", min(in.Min, in.Zero), max(in.Max, in.Zero)
	joined := in.resized(x.axis, earlier+x.rows())
	joined.Name = s.name + "/buffer"
	s.Add(s.name, &Concat{Axis: x.axis}, joined, in, x.chunk)
	state.Output = s.take(joined, x.axis, ramp(x.rows(), earlier, 1))
	state.Output.Name = in.Name + "_next"
	s.Model.States, s.buffers = append(s.Model.States, state), append(s.buffers, buffer{x.chunk, joined, state})
	return joined
}

// past returns so many rows of x from just before the first call, or nil if they are all zero.
// Those before row 0 are zero, as padding is.
func (s *streamer) past(x *signal, rows int) (codes []int32) {
	if x.lag >= 0 {
		return nil
	}
	silent, err := s.silent()
	if err != nil {
		s.fail(err)
		return nil
	}
	t := x.whole
	width := shapes.Size(t.Shape[x.axis+1:])
	padding := slices.Repeat([]int32{t.Zero}, width)
	for block := range slices.Chunk(silent[t], x.steps()*width) {
		for row := -x.lag - rows; row < -x.lag; row++ {
			if row < 0 || row >= x.steps() {
				codes = append(codes, padding...)
			} else {
				codes = append(codes, block[row*width:][:width]...)
			}
		}
	}
	if slices.Min(codes) == t.Zero && slices.Max(codes) == t.Zero {
		return nil
	}
	return codes
}

type flagKey struct {
	Type
	rows, lag int
}

// begun returns a flag for each row of a call of x: 0 before row 0, and 1 from there on.
func (s *streamer) begun(x *signal, t Type) *Tensor {
	key := flagKey{t, x.rows(), x.lag}
	if s.flags[key] == nil {
		ones := &Tensor{
			Name: s.name + "/ones", Shape: []int{x.rows()}, Type: t, Format: quantizers.Format{Scale: 1, Max: 1},
			Constant: slices.Repeat([]int32{1}, x.rows()),
		}
		s.flags[key] = s.delayed(&signal{chunk: ones}, x.lag).chunk
	}
	return s.flags[key]
}

// silenced returns x with zeros before its row 0, where padding stands.
func (s *streamer) silenced(x *signal) *signal {
	if x.lag <= 0 {
		return x
	}
	shape := slices.Repeat([]int{1}, len(x.chunk.Shape))
	shape[x.axis] = x.rows()
	flags := s.begun(x, x.chunk.Type)
	flags = s.shared(&Reshape{}, flags.Like(shape), flags)

	quiet := *x
	y := x.chunk.Like(x.chunk.Shape)
	y.Min, y.Max = min(y.Min, y.Zero), max(y.Max, y.Zero)
	quiet.chunk = s.shared(&Mul{Rescale: quantizers.NewRescale(1, 31, quantizers.Double)}, y, x.chunk, flags)
	return &quiet
}
