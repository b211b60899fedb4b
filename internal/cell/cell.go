package cell

import (
	"fmt"
	"slices"
)

// A Kind names a cell.
type Kind string

// The cells. Their gates come in Keras's order.
const (
	Simple Kind = "simple"
	LSTM   Kind = "lstm"
	// GRU resets after the recurrent product, and EarlyGRU before it.
	GRU      Kind = "gru"
	EarlyGRU Kind = "early_gru"
)

// Gates returns how many vectors a time step takes as input, or 0 for an unknown kind.
func (k Kind) Gates() int { return map[Kind]int{Simple: 1, LSTM: 4, GRU: 3, EarlyGRU: 3}[k] }

// States returns how many vectors one time step hands to the next.
func (k Kind) States() int {
	if k == LSTM {
		return 2
	}
	return 1
}

// An Op is what an instruction does.
type Op int

// The ops. Those before Project have no operand, and those from Add have two.
const (
	State      Op = iota // state number Part, as the time step before left it
	Input                // gate number Part of this time step's input
	Mask                 // 1 if the time step counts, and else 0
	Noise                // the factors of recurrent dropout
	Project              // A times gate number Part of the recurrent kernel, plus its bias
	Gate                 // the recurrent activation of A
	Activate             // the activation of A
	Complement           // 1 − A
	Add
	Mul
)

// A Scale is a class of values that share a format in integers.
type Scale int

// The scales.
const (
	Hidden Scale = iota // the output, and results of Activate
	Sum                 // inputs, projections and an LSTM's memory
	Share               // results of Gate
	Flag                // the mask
)

// LeastReach is the least magnitude that the format of [Sum] holds.
const LeastReach = 32

// An Instruction computes a vector with an element for each unit. A and B are
// the numbers of earlier instructions.
type Instruction struct {
	Op         Op
	A, B, Part int
	Scale      Scale
}

// Operands returns the instructions that this one reads.
func (i Instruction) Operands() []int {
	switch {
	case i.Op >= Add:
		return []int{i.A, i.B}
	case i.Op >= Project:
		return []int{i.A}
	}
	return nil
}

// Equations compute one time step. They start with a State instruction for each state.
type Equations struct {
	Code []Instruction
	// Next has the instruction that gives each state its new value. The first
	// state is the output.
	Next []int
}

// Options are the variations of a cell.
type Options struct {
	// Masked keeps the states as they are where the mask is 0.
	Masked bool
	// Dropout multiplies what is projected by Noise.
	Dropout bool
}

// New returns the equations of a known kind.
func New(k Kind, o Options) *Equations {
	p := new(Equations)
	for state := range k.States() {
		p.emit(Instruction{Op: State, Part: state, Scale: []Scale{Hidden, Sum}[state]})
	}
	const h, c = 0, 1 // the states: the output, and an LSTM's memory
	seen := h         // what the recurrent kernel multiplies
	if o.Dropout {
		seen = p.mul(p.emit(Instruction{Op: Noise, Scale: Share}), h, Hidden)
	}
	input := func(gate int) int { return p.emit(Instruction{Op: Input, Part: gate, Scale: Sum}) }
	project := func(x, gate int) int { return p.emit(Instruction{Op: Project, A: x, Part: gate, Scale: Sum}) }
	sum := func(x, gate int) int { return p.add(project(x, gate), input(gate)) }
	open := func(gate int) int { return p.emit(Instruction{Op: Gate, A: sum(seen, gate), Scale: Share}) }
	activate := func(x int) int { return p.emit(Instruction{Op: Activate, A: x, Scale: Hidden}) }

	switch k {
	case Simple:
		p.Next = []int{activate(sum(seen, 0))}
	case LSTM: // whose gates are input, forget, candidate and output
		memory := p.add(p.mul(open(0), activate(sum(seen, 2)), Sum), p.mul(open(1), c, Sum))
		p.Next = []int{p.mul(open(3), activate(memory), Hidden), memory}
	case GRU: // whose gates are update, reset and candidate
		candidate := activate(p.add(p.mul(open(1), project(seen, 2), Sum), input(2)))
		p.Next = []int{p.blend(open(0), h, candidate)}
	case EarlyGRU:
		candidate := activate(sum(p.mul(open(1), seen, Hidden), 2))
		p.Next = []int{p.blend(open(0), h, candidate)}
	}
	if o.Masked {
		mask := p.emit(Instruction{Op: Mask, Scale: Flag})
		for state, next := range p.Next {
			p.Next[state] = p.blend(mask, next, state)
		}
	}
	return p
}

func (p *Equations) emit(i Instruction) int {
	p.Code = append(p.Code, i)
	return len(p.Code) - 1
}

func (p *Equations) add(a, b int) int {
	return p.emit(Instruction{Op: Add, A: a, B: b, Scale: p.Code[a].Scale})
}

func (p *Equations) mul(a, b int, s Scale) int {
	return p.emit(Instruction{Op: Mul, A: a, B: b, Scale: s})
}

// blend computes share × a + (1 − share) × b.
func (p *Equations) blend(share, a, b int) int {
	s, rest := p.Code[a].Scale, p.emit(Instruction{Op: Complement, A: share, Scale: p.Code[share].Scale})
	return p.add(p.mul(share, a, s), p.mul(rest, b, s))
}

// A Yield says what a recurrent layer gives.
type Yield string

// The yields.
const (
	Sequence Yield = "sequence" // the output of each time step
	Last     Yield = "last"     // that of the last one
	Memory   Yield = "memory"   // an LSTM's second state after the last one
	// All is an LSTM's sequence, and then the codes of its memory as one more row. Only integers have it.
	All Yield = "all"
)

// State returns the number of the state that is given.
func (y Yield) State() int {
	if y == Memory {
		return 1
	}
	return 0
}

// Shape checks the shapes of a recurrent layer's inputs, and returns that of its
// result. The inputs are the sequence, with the gates side by side; then, if it is
// masked, a flag for each time step; then all the initial states, or none.
func Shape(k Kind, y Yield, masked bool, in [][]int) ([]int, error) {
	if k.Gates() == 0 || y != Sequence && y != Last && (y != Memory && y != All || k != LSTM) {
		return nil, fmt.Errorf("want a known cell and what it can yield, got %q and %q", k, y)
	}
	if len(in) == 0 || len(in[0]) != 2 || in[0][1]%k.Gates() != 0 {
		return nil, fmt.Errorf("want a sequence of %d gates, got shapes %v", k.Gates(), in)
	}
	steps, units := in[0][0], in[0][1]/k.Gates()
	want := [][]int{in[0]}
	if masked {
		want = append(want, []int{steps})
	}
	if len(in) > len(want) {
		want = append(want, slices.Repeat([][]int{{units}}, k.States())...)
	}
	if !slices.EqualFunc(in, want, slices.Equal) {
		return nil, fmt.Errorf("want steps, mask and initial states of shapes %v, got %v", want, in)
	}
	switch y {
	case Sequence:
		return []int{steps, units}, nil
	case All:
		return []int{steps + 1, units}, nil
	}
	return []int{units}, nil
}
