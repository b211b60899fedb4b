package layers

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

// A Weight describes a weight that a layer asks its [Builder] for.
type Weight struct {
	// Name is Keras's. One such as "cell/kernel" belongs to the attribute "cell".
	Name        string
	Shape       []int
	Initializer Initializer
	Regularizer Regularizer
	Constraint  Constraint
	// Statistic marks a weight that no gradient changes.
	Statistic bool
}

// learned describes a weight that training changes.
func learned(name string, shape []int, in Initializer, r Regularizer, c Constraint) Weight {
	return Weight{Name: name, Shape: shape, Initializer: in, Regularizer: r, Constraint: c}
}

// statistic describes a weight that no gradient changes.
func statistic(name string, shape []int, in Initializer) Weight {
	return Weight{Name: name, Shape: shape, Initializer: in, Statistic: true}
}

// A Param is a weight as training holds it. It has the fields
//
//	Name   string
//	Shape  []int
//	Data   []float32 // the elements, in row-major order
//	Frozen bool      // training leaves it as it is
//	L1, L2 float32   // the factors of its regularizer
type Param = graph.Param

// A Variable is a weight as Keras lays it out. Ops read it whole, or in pieces
// that are laid out for them.
type Variable struct {
	Weight
	whole  *graph.Param
	pieces []piece
}

// A piece holds the variable's elements at the offsets in from.
type piece struct {
	param *graph.Param
	from  []int32
}

// Values returns a copy of the elements, in row-major order.
func (v *Variable) Values() []float32 {
	values := slices.Clone(v.whole.Data)
	for _, p := range v.pieces {
		for i, offset := range p.from {
			values[offset] = p.param.Data[i]
		}
	}
	return values
}

// SetValues replaces the elements.
func (v *Variable) SetValues(values []float32) error {
	if len(values) != len(v.whole.Data) {
		return fmt.Errorf("weight %q: want %d values for shape %v, got %d",
			v.whole.Name, len(v.whole.Data), v.Shape, len(values))
	}
	copy(v.whole.Data, values)
	for _, p := range v.pieces {
		shapes.Move(p.param.Data, values, shapes.Moves{Run: 1, From: p.from}, 0)
	}
	return nil
}

// params returns what holds the variable's current values.
func (v *Variable) params() []*graph.Param {
	if v.pieces == nil {
		return []*graph.Param{v.whole}
	}
	params := make([]*graph.Param, len(v.pieces))
	for i, p := range v.pieces {
		params[i] = p.param
	}
	return params
}

// piece returns the named piece, which holds the elements at the offsets in
// from. The pieces of a variable must not overlap, and replace the whole.
func (v *Variable) piece(name string, shape []int, from []int32) *graph.Param {
	name = v.whole.Name + "/" + name
	i := slices.IndexFunc(v.pieces, func(p piece) bool { return slices.Equal(p.from, from) })
	if i < 0 {
		i = len(v.pieces)
		v.pieces = append(v.pieces, piece{&graph.Param{Data: make([]float32, len(from))}, from})
		shapes.Move(v.pieces[i].param.Data, v.whole.Data, shapes.Moves{Run: 1, From: from}, 0)
	}
	p := v.pieces[i].param
	p.Name, p.Shape, p.Frozen, p.L1, p.L2 = name, shape, v.whole.Frozen, v.whole.L1, v.whole.L2
	return p
}

func (v *Variable) clone() *Variable {
	whole := *v.whole
	whole.Data = v.Values()
	return &Variable{Weight: v.Weight, whole: &whole}
}

// Weight returns a weight of the current layer, which its first call creates.
func (b *Builder) Weight(w Weight) *Param { return b.variable(w).whole }

// weightUnless returns nil for a weight that the layer is set to do without.
func (b *Builder) weightUnless(absent bool, w Weight) *graph.Param {
	if absent {
		return nil
	}
	return b.Weight(w)
}

func (b *Builder) variable(w Weight) *Variable {
	failed := &Variable{whole: new(graph.Param)}
	if err := shapes.Check(w.Shape); err != nil {
		b.Errorf("weight %q: %w", w.Name, err)
	}
	if b.Failed() {
		return failed
	}
	base := b.layer.Common()
	i := slices.IndexFunc(base.variables, func(v *Variable) bool { return v.Name == w.Name })
	if i < 0 {
		b.created += shapes.Size(w.Shape)
		if b.options.Loading > 0 && b.created > b.options.Loading {
			b.Errorf("weight %q of shape %v makes the model larger than its stored weights", w.Name, w.Shape)
			return failed
		}
		data := make([]float32, shapes.Size(w.Shape))
		if b.options.Loading == 0 {
			if err := w.Initializer.fill(data, w.Shape, b.random); err != nil {
				b.Errorf("weight %q: %w", w.Name, err)
				return failed
			}
		}
		i = len(base.variables)
		base.variables = append(base.variables, &Variable{Weight: w, whole: &graph.Param{Shape: w.Shape, Data: data}})
	}
	v := base.variables[i]
	if !slices.Equal(v.Shape, w.Shape) {
		b.Errorf("weight %q has shape %v, but this input needs %v", w.Name, v.Shape, w.Shape)
		return failed
	}
	if !b.used[v] {
		b.used[v], v.Weight = true, w
		v.whole.Name, v.whole.Frozen = b.prefix+"/"+w.Name, b.frozen
		v.whole.L1, v.whole.L2 = float32(w.Regularizer.L1), float32(w.Regularizer.L2)
		if w.Regularizer.unknown != "" {
			b.Notef("training leaves out the regularizer %s", w.Regularizer.unknown)
		}
		if !w.Constraint.supported() {
			b.Notef("training leaves out the constraint %s", w.Constraint.Class)
		}
	}
	return v
}
