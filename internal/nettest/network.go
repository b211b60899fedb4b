package nettest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// Options shape the networks that [Network] draws.
type Options struct {
	// Steps is the number of draws, each of one or two layers. The default is 8.
	Steps int
	// Wide makes every activation an int16, which needs the micro target.
	Wide bool
	// Softmax ends the first output with a softmax.
	Softmax bool
	// Shape is that of the first input, which is drawn if this is nil.
	Shape []int
	// Coarse lets windows reach 10 taps and strides 5.
	Coarse bool
	// Skip reports a layer that the network must not contain.
	Skip func(*integer.Layer) bool
}

const (
	trialBatch = 8
	maxSize    = 4096 // of a tensor, to keep tests quick
)

// A builder grows a network, and knows each tensor's codes on a trial batch.
type builder struct {
	*rand.Rand
	Options
	target quantizers.Target
	typ    integer.Type
	model  *integer.Model
	trial  map[*integer.Tensor]tensor.Tensor
	// causal keeps the layers from looking ahead on the axis time.
	causal bool
	time   int
}

func newBuilder(r *rand.Rand, o Options, target quantizers.Target, m *integer.Model) *builder {
	return &builder{Rand: r, Options: o, target: target, model: m, trial: map[*integer.Tensor]tensor.Tensor{}}
}

// Network returns a valid model that depends only on its arguments.
func Network(seed int, target quantizers.Target, o Options) *integer.Model {
	m := &integer.Model{Name: fmt.Sprint("net", seed), Target: target.Name()}
	b := newBuilder(source(seed, 0), o, target, m)
	if o.Wide {
		b.typ = integer.Int16
	}
	shape := []int{b.between(1, 13), b.between(1, 13), b.channels()}
	if b.oneIn(8) {
		shape = shape[b.between(1, 2):]
	}
	if o.Shape != nil {
		shape = o.Shape
	}
	x := b.input(shape, b.format(-b.Float64()*4, 0.5+b.Float64()*4, 8))

	draws := []func(*integer.Tensor) *integer.Tensor{
		b.conv, b.conv, b.conv, b.conv, b.conv, b.dense, b.dense, b.pool, b.pool, b.add, b.add,
		b.mul, b.extremum, b.table, b.concat, b.reshape, b.pad, b.transpose, b.take,
	}
	var branches []*integer.Tensor
	for steps := cmp.Or(o.Steps, 8); steps > 0; {
		before := *m
		y := draws[b.IntN(len(draws))](x)
		if y == nil {
			*m = before
			continue
		}
		x, steps = y, steps-1
		if steps > 0 && b.oneIn(8) {
			branches = append(branches, x)
		}
	}
	if o.Softmax {
		x = b.softmax(x)
	}
	m.Outputs = append([]*integer.Tensor{x}, branches...)
	return m
}

func (b *builder) softmax(x *integer.Tensor) *integer.Tensor {
	if b.Wide {
		return b.append(integer.NewSoftmax16(float64(x.Scale)), x.Shape, integer.Probability16, x)
	}
	return b.append(integer.NewSoftmax(float64(x.Scale)), x.Shape, integer.Probability, x)
}

// Inputs returns a batch of uniformly random codes for each input of m.
func Inputs(seed int, m *integer.Model, batch int) []tensor.Tensor {
	r := source(seed, 1)
	var inputs []tensor.Tensor
	for _, t := range m.Inputs {
		inputs = append(inputs, randomBatch(r, t, batch))
	}
	return inputs
}

// Codes returns the codes of an int8, int16 or int32 batch in row-major order.
func Codes(batch tensor.Tensor) []int32 {
	switch dense := tensor.Materialize(batch).(*tensor.Dense); dense.Dtype() {
	case tensor.Int8:
		return convert[int32](dense.Int8s())
	case tensor.Int16:
		return convert[int32](dense.Int16s())
	default:
		return dense.Int32s()
	}
}

func convert[To, From int8 | int16 | int32](src []From) []To {
	dst := make([]To, len(src))
	for i, v := range src {
		dst[i] = To(v)
	}
	return dst
}

func source(seed int, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(uint64(seed), stream))
}

func randomCodes(r *rand.Rand, f quantizers.Format, n int) []int32 {
	codes := make([]int32, n)
	for i := range codes {
		codes[i] = int32(int64(f.Min) + r.Int64N(int64(f.Max)-int64(f.Min)+1))
	}
	return codes
}

func randomBatch(r *rand.Rand, t *integer.Tensor, batch int) tensor.Tensor {
	codes := randomCodes(r, t.Format, batch*t.Size())
	backing := [...]any{convert[int8](codes), convert[int16](codes), codes}[t.Type]
	return tensor.New(tensor.WithShape(append([]int{batch}, t.Shape...)...), tensor.WithBacking(backing))
}

func (b *builder) between(lo, hi int) int { return lo + b.IntN(hi-lo+1) }
func (b *builder) oneIn(n int) bool       { return b.IntN(n) == 0 }

// channels favours the small counts that no vector divides.
func (b *builder) channels() int {
	return b.between(1, []int{3, 9, 9, 20, 40}[b.IntN(5)])
}

func (b *builder) input(shape []int, f quantizers.Format) *integer.Tensor {
	t := &integer.Tensor{Name: fmt.Sprint("input", len(b.model.Inputs)), Shape: shape, Type: b.typ, Format: f}
	b.model.Inputs = append(b.model.Inputs, t)
	b.trial[t] = randomBatch(b.Rand, t, trialBatch)
	return t
}

func (b *builder) constant(shape []int, f quantizers.Format) *integer.Tensor {
	t := &integer.Tensor{Name: fmt.Sprint("constant", len(b.model.Layers)), Shape: shape, Type: b.typ, Format: f}
	t.Constant = randomCodes(b.Rand, f, t.Size())
	return t
}

func (b *builder) append(op integer.Op, shape []int, f quantizers.Format, inputs ...*integer.Tensor) *integer.Tensor {
	name := fmt.Sprint("layer", len(b.model.Layers))
	y := &integer.Tensor{Name: name, Shape: slices.Clone(shape), Type: b.typ, Format: f}
	b.model.Layers = append(b.model.Layers, &integer.Layer{Name: name, Op: op, Inputs: inputs, Output: y})
	return y
}

// try appends a layer and returns its output, or nil if the draw must be undone.
func (b *builder) try(op integer.Op, shape []int, f quantizers.Format, inputs ...*integer.Tensor) *integer.Tensor {
	y := b.append(op, shape, f, inputs...)
	layer := b.model.Layers[len(b.model.Layers)-1]
	if y.Size() > maxSize || b.Skip != nil && b.Skip(layer) {
		return nil
	}
	alone := &integer.Model{Outputs: []*integer.Tensor{y}, Layers: []*integer.Layer{layer}}
	var batches []tensor.Tensor
	for _, x := range inputs {
		if x.Constant == nil && !slices.Contains(alone.Inputs, x) {
			alone.Inputs, batches = append(alone.Inputs, x), append(batches, b.trial[x])
		}
	}
	b.trial[y] = must(must(integer.NewEngine(alone)).Run(batches...))[0]
	if Liveliness(b.trial[y]) < 0.3 {
		return nil
	}
	return y
}

// Liveliness returns the share of a batch's codes that differ from those of the
// sample before.
func Liveliness(batch tensor.Tensor) float64 {
	codes := Codes(batch)
	size, changed := len(codes)/batch.Shape()[0], 0
	for i, code := range codes[size:] {
		if code != codes[i] {
			changed++
		}
	}
	return float64(changed) / float64(len(codes)-size)
}

// must panics on an error, which is a fault of the generator or the engine.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
