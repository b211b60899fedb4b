package importer

import (
	"math"
	"slices"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// Exporters spell a norm as means, squares and roots, which 8 bits cannot hold.
// These facts follow the spelling, so that its last step can be one layer. Their
// axes are sorted, and as the file has them.
type (
	// A meanOf is the mean of x along axes that it keeps.
	meanOf struct {
		x    Value
		axes []int
	}
	// A centred is x less that mean.
	centred meanOf
	// A squareOf is x².
	squareOf struct{ x Value }
	// A spread is weights × (gain × mean(x²) + epsilon)^power. The weights may be nil.
	spread struct {
		x                    Value
		axes                 []int
		gain, epsilon, power float64
		weights              *Constant
	}
	// A term is half of a layer norm as TensorFlow spells it, x × s + (offset − mean(x) × s).
	term struct {
		s      *spread
		ofMean bool
		offset *Constant // nil until the product is subtracted from it
	}
)

func factOfPower(x Value, exponent float64) any {
	s, ok := x.fact.(*spread)
	switch {
	case ok && s.weights == nil:
		raised := *s
		raised.power *= exponent
		return &raised
	case exponent == 2:
		return squareOf{x}
	}
	return nil
}

func factOfMean(x Value, axes []int) any {
	if square, ok := x.fact.(squareOf); ok {
		return &spread{x: square.x, axes: axes, gain: 1, power: 1}
	}
	return meanOf{x, axes}
}

// factOfAffine returns what is known of scale × x + offset, if that is part of a norm.
func factOfAffine(x Value, scale, offset *Constant) any {
	switch f := x.fact.(type) {
	case term:
		if f.ofMean && f.offset == nil && scale.is(-1) {
			return term{f.s, true, offset}
		}
	case *spread:
		s := *f
		gain, shift := float64(scale.Values[0]), float64(offset.Values[0])
		switch {
		case s.weights != nil:
		case s.power == 1 && scale.uniform() && offset.uniform() && gain > 0 && shift >= 0:
			s.gain, s.epsilon = s.gain*gain, s.epsilon*gain+shift
			return &s
		case s.power == -0.5 && offset.is(0):
			s.weights = scale
			return &s
		}
	}
	return nil
}

// factOfFloor returns what is known of max(x, floor). A floor that only keeps a
// norm from dividing by zero becomes its epsilon.
func factOfFloor(x Value, floor float64) any {
	const negligible = 1e-11
	f, ok := x.fact.(*spread)
	if !ok || f.weights != nil || f.power <= 0 || floor < 0 || math.Pow(floor, 1/f.power) > negligible {
		return nil
	}
	s := *f
	s.epsilon = max(s.epsilon, math.Pow(floor, 1/f.power))
	return &s
}

// same reports whether two values are known to be equal.
func (b *Builder) same(p, q Value) bool {
	c, pCentred := p.fact.(centred)
	d, qCentred := q.fact.(centred)
	if pCentred && qCentred {
		return slices.Equal(c.axes, d.axes) && b.same(c.x, d.x)
	}
	return slices.Equal(b.Shape(p), b.Shape(q)) && b.viewOf(p).base == b.viewOf(q).base &&
		b.layout(p, q.last).tensor == q.tensor
}

// factOfPair returns what is known of an operation on two tensors, if that is part of a norm or a magnitude.
func (b *Builder) factOfPair(op Binary, p, q Value) any {
	if m, ok := q.fact.(meanOf); ok && op == Sub && b.same(p, m.x) {
		return centred(m)
	}
	first, pSquared := p.fact.(squareOf)
	second, qSquared := q.fact.(squareOf)
	if op == Add && pSquared && qSquared {
		return sumOfSquares{first.x, second.x}
	}
	for _, pair := range [][2]Value{{p, q}, {q, p}} {
		s, ok := pair[1].fact.(*spread)
		if !ok || op != Mul || s.power != -0.5 {
			continue
		}
		c, isCentred := s.x.fact.(centred)
		m, isMean := pair[0].fact.(meanOf)
		switch {
		case !isCentred || !slices.Equal(c.axes, s.axes):
		case b.same(pair[0], c.x):
			return term{s: s}
		case isMean && slices.Equal(m.axes, c.axes) && b.same(m.x, c.x):
			return term{s: s, ofMean: true}
		}
	}
	return nil
}

// normalized returns an operation on two tensors as one norm, if it ends the spelling of one.
func (b *Builder) normalized(op Binary, p, q Value) (y Value, ok bool) {
	if s, ok := q.fact.(*spread); ok && op == Mul && s.power == -0.5 && b.same(p, s.x) {
		return b.divideBy(s), true
	}
	first, _ := p.fact.(term)
	second, _ := q.fact.(term)
	switch {
	case first.s == nil || first.s != second.s || first.ofMean || !second.ofMean:
	case op == Add && second.offset != nil:
		return b.Combine(Add, b.divideBy(first.s), Value{Constant: second.offset}), true
	}
	return y, false
}

// divideBy returns the tensor that a spread is of, times the spread.
func (b *Builder) divideBy(s *spread) Value {
	n := Standardization{Axes: s.axes, Epsilon: s.epsilon / s.gain, Uncentred: true}
	x := s.x
	if c, ok := x.fact.(centred); ok && slices.Equal(c.axes, s.axes) {
		x, n.Uncentred = c.x, false
	}
	y := b.Scale(b.Standardize(x, n), 1/math.Sqrt(s.gain), 0)
	if s.weights != nil {
		y = b.Combine(Mul, y, Value{Constant: s.weights})
	}
	return y
}

// A Standardization is (x − mean) / √(variance + Epsilon) along some axes, times
// Scale, plus Offset. Those may be nil, and broadcast to x.
type Standardization struct {
	Axes          []int
	Epsilon       float64
	Uncentred     bool // the mean is taken to be 0
	Scale, Offset *Constant
}

// Standardize applies a layer norm, or one by the root mean square.
func (b *Builder) Standardize(x Value, n Standardization) Value {
	x, axes := b.along(x, n.Axes...)
	if len(axes) == 0 {
		b.Fail("want an axis to normalize along")
		return x
	}
	slices.Sort(axes)
	if len(axes) > 1 && axes[0] == 0 {
		x = b.first(x) // so that the weights have the file's order
	}
	var stored layers.Axes
	var shape []int
	for _, axis := range axes {
		stored, shape = append(stored, x.stored(axis)), append(shape, x.shape[axis])
	}
	trailing := axes[0]+len(axes) == len(x.shape)
	// own returns a weight for the layer to train, if it spans just the normalized axes.
	own := func(c **Constant) (values []float32) {
		if *c != nil && trailing && slices.Equal((*c).Shape, shape) {
			values, *c = (*c).Values, nil
		}
		return values
	}
	var l layers.Layer
	if scale := own(&n.Scale); n.Uncentred {
		l = &layers.RMSNormalization{Axis: stored, Epsilon: n.Epsilon}
		if scale == nil && b.Spend(shapes.Size(shape)) {
			scale = Scalar(1).Broadcast(shape)
		}
		b.weights[l] = [][]float32{scale}
	} else {
		var offset []float32
		if n.Scale == nil {
			offset = own(&n.Offset)
		}
		l = &layers.LayerNormalization{Axis: stored, Epsilon: n.Epsilon, NoScale: scale == nil, NoCenter: offset == nil}
		b.weights[l] = slices.DeleteFunc([][]float32{scale, offset}, func(w []float32) bool { return w == nil })
	}
	y := b.apply(l, x)
	if n.Scale != nil {
		y = b.Combine(Mul, y, Value{Constant: n.Scale})
	}
	if n.Offset != nil {
		y = b.Combine(Add, y, Value{Constant: n.Offset})
	}
	return y
}
