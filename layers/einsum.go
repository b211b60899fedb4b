package layers

import (
	"regexp"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/shapes"
)

func init() { register(&EinsumDense{}) }

// EinsumDense multiplies its input by a kernel as an Equation of Einstein's says.
// The first axis of the input and of the result is the batch.
type EinsumDense struct {
	Base
	Equation string `keras:"equation"`
	// OutputShape has nil, or any size, for an axis that comes from the input.
	OutputShape         []*int       `keras:"output_shape"`
	Activation          Nonlinearity `keras:"activation,default=linear"`
	BiasAxes            string       `keras:"bias_axes,omitzero"`
	KernelInitializer   Initializer  `keras:"kernel_initializer,default=GlorotUniform"`
	BiasInitializer     Initializer  `keras:"bias_initializer,default=Zeros"`
	KernelRegularizer   Regularizer  `keras:"kernel_regularizer"`
	BiasRegularizer     Regularizer  `keras:"bias_regularizer"`
	ActivityRegularizer Regularizer  `keras:"activity_regularizer"`
	KernelConstraint    Constraint   `keras:"kernel_constraint"`
	BiasConstraint      Constraint   `keras:"bias_constraint"`
}

var einsum = regexp.MustCompile(`^([a-zA-Z.]+),([a-zA-Z]+)->([a-zA-Z.]+)$`)

// An equation has a letter for each axis but the batch, and the size of each letter.
type equation struct {
	input, weights, output string
	sizes                  map[rune]int
}

func (e equation) shape(letters string) []int {
	shape := []int{}
	for _, letter := range letters {
		shape = append(shape, e.sizes[letter])
	}
	return shape
}

func (e equation) size(letters string) int { return shapes.Size(e.shape(letters)) }

// among returns the letters that are in a set, or those that are not.
func among(letters, set string, in bool) string {
	return strings.Map(func(letter rune) rune {
		if strings.ContainsRune(set, letter) != in {
			return -1
		}
		return letter
	}, letters)
}

// places returns where each letter lies among the others.
func places(letters, others string) (order []int) {
	for _, letter := range letters {
		order = append(order, strings.IndexRune(others, letter))
	}
	return order
}

func (l *EinsumDense) parse(shape []int) (e equation, ok bool) {
	terms := einsum.FindStringSubmatch(l.Equation)
	const unnamed = "0123456789" // for the axes of an ellipsis
	if terms == nil || len(shape) >= len(unnamed) {
		return e, false
	}
	elided := unnamed[:max(len(shape)+1-len(strings.Replace(terms[1], "...", "", 1)), 0)]
	input, output := strings.Replace(terms[1], "...", elided, 1), strings.Replace(terms[3], "...", elided, 1)
	if len(input) != len(shape)+1 || len(output) < 2 || strings.Contains(input+output, ".") {
		return e, false
	}
	// The batch comes first on both sides, and the kernel has no axis for it.
	if input[0] != output[0] || strings.Contains(terms[2], input[:1]) {
		return e, false
	}
	e = equation{input[1:], terms[2], output[1:], map[rune]int{}}
	for axis, letter := range e.input {
		e.sizes[letter] = shape[axis]
	}
	named := among(e.output, unnamed, false)
	for i, letter := range named {
		at := i + len(l.OutputShape) - len(named)
		if e.sizes[letter] == 0 && at >= 0 && l.OutputShape[at] != nil {
			e.sizes[letter] = *l.OutputShape[at]
		}
	}
	for _, term := range []string{e.input, e.weights, e.output} {
		letters := slices.Compact(slices.Sorted(slices.Values([]byte(term))))
		if len(letters) != len(term) || shapes.Check(e.shape(term)) != nil {
			return e, false
		}
	}
	unmatched := among(e.output, e.input+e.weights, false) + among(e.input, e.output+e.weights, false) +
		among(l.BiasAxes, e.output, false)
	return e, unmatched == ""
}

// Emit implements [Layer].
func (l *EinsumDense) Emit(b *Builder, x *Value) *Value {
	e, ok := l.parse(x.Shape)
	if !ok {
		return b.Errorf("the equation %q with the bias axes %q does not fit shape %v and an output_shape of %d axes",
			l.Equation, l.BiasAxes, x.Shape, len(l.OutputShape))
	}
	// An axis is the input's alone (kept), the kernel's alone (free), or common to both.
	// A common axis either reaches the result (shared) or is summed.
	kept, free := among(e.input, e.weights, false), among(e.weights, e.input, false)
	met := among(e.input, e.weights, true)
	shared, summed := among(met, e.output, true), among(met, e.output, false)
	kernelShape := e.shape(e.weights)
	kernel := b.variable(learned("kernel", kernelShape, l.KernelInitializer, l.KernelRegularizer, l.KernelConstraint))
	op := graph.Dense{
		Units:  e.size(shared + free),
		Kernel: b.reordered(kernel, kernelShape, places(summed+shared+free, e.weights)),
	}

	// The bias has an axis for each of the result's, from its own first on.
	var bias *Variable
	biased := among(e.output, l.BiasAxes, true)
	if biased != "" {
		shape := e.shape(e.output[strings.IndexAny(e.output, biased):])
		for i, letter := range e.output[len(e.output)-len(shape):] {
			if !strings.ContainsRune(biased, letter) {
				shape[i] = 1
			}
		}
		bias = b.variable(learned("bias", shape, l.BiasInitializer, l.BiasRegularizer, l.BiasConstraint))
	}
	if bias != nil && len(biased) == len(shared+free) && among(biased, shared+free, false) == "" {
		op.Bias, bias = b.reordered(bias, e.shape(biased), places(shared+free, biased)), nil
	}

	x = b.transpose(x, places(kept+shared+summed, e.input))
	if shared == "" {
		x = b.apply(op, b.reshape(x, append(e.shape(kept), e.size(summed))...))
	} else { // each position on the shared axes has a matrix of its own
		conv := graph.Conv{
			Window: shapes.Point, Groups: e.size(shared), Filters: op.Units, Kernel: op.Kernel, Bias: op.Bias,
		}
		x = b.apply(conv, b.reshape(x, 1, e.size(kept), e.size(met)))
	}
	y := b.transpose(b.reshape(x, e.shape(kept+shared+free)...), places(e.output, kept+shared+free))
	if bias != nil {
		addBias := func(y *Value) *Value { return b.apply(graph.Norm{Beta: bias.whole}, y) }
		y = b.along(y, places(biased, e.output), addBias)
	}
	return b.finish(y, l.Activation, l.ActivityRegularizer)
}

// reordered returns a variable, seen with a shape, with its axes in another order.
func (b *Builder) reordered(v *Variable, shape, order []int) *graph.Param {
	if b.Failed() || slices.IsSorted(order) {
		return v.whole
	}
	t := shapes.Transpose{Order: order}
	offsets, from := make([]int32, shapes.Size(shape)), make([]int32, shapes.Size(shape))
	for i := range offsets {
		offsets[i] = int32(i)
	}
	shapes.Move(from, offsets, t.Moves(shape), 0)
	moved, _ := t.Shape(shape) // the order is a permutation
	return v.piece("reordered", moved, from)
}
