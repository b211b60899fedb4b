package importer

import (
	"slices"

	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Loop describes one of a file, whose reader knows its tensors as T.
type Loop[T comparable] struct {
	Body []LoopNode[T] // in the order that they run
	// Counters are the whole numbers that one step hands to the next, and States the other tensors.
	Counters, States []Carried[T]
	// Emitted has the tensors whose values at all steps are stacked.
	Emitted []T
	// Varying has any others that Continues sets for each step.
	Varying []T
	// Continues is called before each step, once the counters are set. It reports whether the loop takes it.
	Continues func(step int) bool
	// Counted, if not nil, is called when all that follows from a step's counters has been read.
	Counted func(step int)

	// Get and Set reach the reader's values.
	Get func(T) Value
	Set func(T, Value)
}

// A Carried tensor is In within a step, which leaves Out for the next.
type Carried[T comparable] struct {
	In, Out T
	Initial Value
}

// A LoopNode is a node of a loop's body.
type LoopNode[T comparable] struct {
	Inputs, Outputs []T
	// Gathers says that it takes from its first input, along the first axis, the position in its second.
	Gathers bool
	Read    func()
}

const (
	maxSteps   = 1 << 16
	maxCarried = 16
	notACell   = "want a loop that is a SimpleRNN, a GRU or an LSTM over one sequence of fixed length, without a mask"
)

// Read turns the loop into one recurrent layer. It returns each of the States after
// the last step, and each of the Emitted with the steps on a new first axis.
//
// The counters are constants at each step, so they are run as the file runs them.
// That gives the order in which the steps take the sequence. The rest of the body is read once.
func (l *Loop[T]) Read(b *Builder) (last, stacked []Value) {
	fixed, counting, gather, computing := l.sortNodes()
	if b.Batch != 1 || gather == nil || len(l.States) > maxCarried {
		b.Fail(notACell)
		return nil, nil
	}
	readAll(b, fixed)
	order, indexShape := l.count(b, counting, gather.Inputs[1])
	sequence := l.Get(gather.Inputs[0])
	if b.err == nil && (!sequence.Computed() || b.Rank(sequence) < 2 || len(order) == 0) {
		b.Fail(notACell)
	}
	if b.err != nil {
		return nil, nil
	}
	shape := b.Shape(sequence)
	step := l.readStep(b, computing, gather.Outputs[0], slices.Concat(indexShape, shape[1:]))
	if b.err != nil {
		return nil, nil
	}
	sequence = b.Take(b.Reshape(sequence, []int{1, shape[0], shapes.Size(shape[1:])}), 1, order)
	return l.recur(b, step, sequence)
}

// sortNodes parts the body by what its nodes depend on: nothing that varies, the counters, or the data.
// Gather is the one node that takes a step of a sequence, or nil.
func (l *Loop[T]) sortNodes() (fixed, counting []LoopNode[T], gather *LoopNode[T], computing []LoopNode[T]) {
	const constant, counted, computed = 0, 1, 2
	kinds := map[T]int{}
	for _, t := range l.Varying {
		kinds[t] = counted
	}
	for _, c := range l.Counters {
		kinds[c.In] = counted
	}
	for _, s := range l.States {
		kinds[s.In] = computed
	}
	for _, n := range l.Body {
		kind := constant
		for _, t := range n.Inputs {
			kind = max(kind, kinds[t])
		}
		switch {
		case n.Gathers && gather == nil && len(n.Inputs) == 2 && len(n.Outputs) == 1 &&
			kinds[n.Inputs[0]] == constant && kinds[n.Inputs[1]] == counted:
			gather, kind = &n, computed
		case kind == constant:
			fixed = append(fixed, n)
		case kind == counted:
			counting = append(counting, n)
		default:
			computing = append(computing, n)
		}
		for _, t := range n.Outputs {
			kinds[t] = kind
		}
	}
	// The cell is the same at every step only if it reads no counter.
	for _, n := range computing {
		if slices.ContainsFunc(n.Inputs, func(t T) bool { return kinds[t] == counted }) {
			return nil, nil, nil, nil
		}
	}
	return fixed, counting, gather, computing
}

func readAll[T comparable](b *Builder, nodes []LoopNode[T]) {
	for _, n := range nodes {
		if b.Spend(1) {
			n.Read()
		}
	}
}

// count runs the counters, and returns the position that the index has at each step, with its shape.
func (l *Loop[T]) count(b *Builder, nodes []LoopNode[T], index T) (order, shape []int) {
	values := make([]Value, len(l.Counters))
	for i, c := range l.Counters {
		values[i] = c.Initial
	}
	for step := 0; b.err == nil; step++ {
		for i, c := range l.Counters {
			l.Set(c.In, values[i])
		}
		if !l.Continues(step) {
			break
		}
		readAll(b, nodes)
		position := l.Get(index).Constant
		if position == nil || len(position.Values) != 1 || step == maxSteps {
			b.Fail(notACell)
			break
		}
		order, shape = append(order, position.Ints()[0]), position.Shape
		if l.Counted != nil {
			l.Counted(step)
		}
		for i, c := range l.Counters {
			values[i] = l.Get(c.Out)
		}
	}
	return order, shape
}

// A loopStep is the body of a loop as a network of its own.
type loopStep struct {
	layers.Network
	shapes [][]int // of its outputs, as the file has them
}

// readStep reads the nodes that compute from x, of some shape, and the states.
func (l *Loop[T]) readStep(b *Builder, nodes []LoopNode[T], x T, shape []int) *loopStep {
	step := new(loopStep)
	input := func(t T, shape []int) {
		if b.OK(shapes.Check(shape)) {
			in := layers.Input(shapes.Size(shape))
			step.Inputs = append(step.Inputs, in)
			l.Set(t, b.Reshape(Value{tensor: in, shape: in.Shape}, shape))
		}
	}
	input(x, shape)
	var results []T
	for _, s := range l.States {
		input(s.In, b.Shape(s.Initial))
		results = append(results, s.Out)
	}
	readAll(b, nodes)
	for _, t := range append(results, l.Emitted...) {
		y := l.Get(t)
		if b.err != nil || !y.Computed() {
			b.Fail(notACell)
			return nil
		}
		step.Outputs, step.shapes = append(step.Outputs, b.first(y).tensor), append(step.shapes, b.Shape(y))
	}
	return step
}

// recur applies the cell that the step spells to a batch of sequences.
func (l *Loop[T]) recur(b *Builder, step *loopStep, sequence Value) (last, stacked []Value) {
	m, err := layers.Build(&step.Network, layers.BuildOptions{Loading: b.spent + 1, Weights: b.weights})
	if err != nil {
		b.Fail(notACell)
		return nil, nil
	}
	c, states, holds := matchCell(plans.Float(m))
	if c == nil || slices.Contains(holds, -1) || slices.Contains(holds[len(l.States):], 1) {
		b.Fail(notACell)
		return nil, nil
	}
	units := c.Recurrent.Shape[0]
	var initial []Value
	for _, state := range states {
		initial = append(initial, b.Reshape(l.States[state].Initial, []int{1, units}))
	}
	c.Memory = len(states) == 2
	b.Begin("")
	outputs, ends := b.Recur(sequence, *c, initial)
	for i, shape := range step.shapes {
		if i < len(l.States) {
			last = append(last, b.Reshape(ends[holds[i]], shape))
		} else {
			stacked = append(stacked, b.Reshape(outputs, append([]int{sequence.shape[0]}, shape...)))
		}
	}
	return last, stacked
}
