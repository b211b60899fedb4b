package tflite

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/integer"
)

// This file joins layers that [Write] has cut up, so that the engine runs the one
// that they came from. What is then unused is dropped at the end.

// madeBy returns the op that computes t and its first input, if the op is a T.
func madeBy[T integer.Op](r *reader, t *integer.Tensor) (op T, x *integer.Tensor) {
	l := r.made[t]
	if l != nil {
		if op, ok := l.Op.(T); ok {
			return op, l.Inputs[0]
		}
	}
	return op, nil
}

// convolution adds c, with any padding and cropping before it, or the dense layer
// or the table that it stands for.
func (r *reader) convolution(c *integer.Conv, y, x *integer.Tensor) *integer.Tensor {
	if len(x.Shape) != 3 || len(y.Shape) != 3 {
		return r.layer(c, y, x)
	}
	for {
		take, whole := madeBy[*integer.Take](r, x)
		if whole == nil || take.Axis >= 2 {
			break
		}
		w := c.Window
		if y.Shape[take.Axis] == 1 {
			w.Stride[take.Axis] = whole.Shape[take.Axis]
		}
		if w.Pad != [2][2]int{} || !slices.Equal(take.Indices, dataflow.Ramp(0, len(take.Indices))) ||
			!gives(w, y, whole) {
			break
		}
		c.Window, x = w, whole
	}
	a, inner := r.margins(x)
	if inner != nil && c.Pad == [2][2]int{} && max(a[0][0], a[0][1]) < c.Span(0) && max(a[1][0], a[1][1]) < c.Span(1) {
		c.Pad, x = a, r.view(inner, x.Shape[0]-a[0][0]-a[0][1], x.Shape[1]-a[1][0]-a[1][1], x.Channels())
	}
	if c.Window != point || c.Groups != 1 || !gives(point, y, x) {
		return r.layer(c, y, x)
	}
	table := r.polyline(c, y, x)
	if table != nil {
		return table
	}
	switch flat := r.unshaped(x); {
	case flat != x && flat.Channels() == x.Channels():
		x = flat
	case x.Size() > x.Channels():
		return r.layer(c, y, x)
	case flat != x:
		x = r.view(x, x.Size())
	}
	y.Shape = with(x.Shape, len(x.Shape)-1, y.Channels())
	return r.layer(&integer.Dense{Weights: c.Weights}, y, x)
}

// margins undoes [builder.margined], and returns the amounts and what was padded, or nil.
func (r *reader) margins(x *integer.Tensor) (amounts [2][2]int, inner *integer.Tensor) {
	n, padded := x.Channels(), r.unshaped(x)
	pad, inner := madeBy[*integer.Pad](r, padded)
	switch {
	case inner == nil:
	case padded == x && pad.Amounts[2] == [2]int{}:
		return [2][2]int(pad.Amounts), inner
	case slices.Equal(padded.Shape, []int{x.Shape[0], x.Shape[1] * n}) && pad.Amounts[1][0]%n == 0 &&
		pad.Amounts[1][1]%n == 0:
		return [2][2]int{pad.Amounts[0], {pad.Amounts[1][0] / n, pad.Amounts[1][1] / n}}, inner
	}
	return amounts, nil
}

// unshaped returns the tensor of which t is a view, or else t.
func (r *reader) unshaped(t *integer.Tensor) *integer.Tensor {
	_, source := madeBy[*integer.Reshape](r, t)
	return cmp.Or(source, t)
}

// gives reports whether a window over x has the rows and columns of y.
func gives(w integer.Window, y, x *integer.Tensor) bool {
	out, err := w.Output(x.Shape[0], x.Shape[1])
	return err == nil && out == [2]int(y.Shape)
}

// polyline undoes [builder.ramps], of which second is the last part, or returns nil.
func (r *reader) polyline(second *integer.Conv, y, risen *integer.Tensor) *integer.Tensor {
	l := r.made[r.unshaped(risen)]
	if l == nil || y.Channels() != 1 || len(second.Codes) != risen.Channels() || risen.Channels() > maxRamps ||
		y.Type != integer.Int8 {
		return nil
	}
	first, x := l.Weights(), l.Inputs[0]
	if c, ok := l.Op.(*integer.Conv); ok && c.Window != point {
		return nil
	}
	if first == nil || x.Channels() != 1 || x.Size() != y.Size() || len(first.Codes) != risen.Channels() ||
		len(first.Channels) != len(first.Codes) ||
		x.Type != integer.Int8 || risen.Type != integer.Int8 || !r.spend(256*len(first.Codes)) {
		return nil
	}
	limits := y.Format
	return r.mapped(y, r.unshaped(x), func(v int64) int64 {
		sum := second.Bias[0]
		for k, c := range first.Channels {
			ramp := risen.Saturate(c.Rescale.Apply(first.Bias[k] + v*int64(first.Codes[k])))
			sum += int64(ramp-risen.Zero) * int64(second.Codes[k])
		}
		return int64(limits.Saturate(second.Channels[0].Rescale.Apply(sum)) - y.Zero)
	})
}

// grouped returns the one convolution whose groups the parts are, or nil.
func (r *reader) grouped(parts []*integer.Tensor) *integer.Tensor {
	var all *integer.Conv
	var source *integer.Tensor
	var convs []*integer.Conv
	var channels []int
	for _, part := range parts {
		c, x := madeBy[*integer.Conv](r, part)
		d, pixel := madeBy[*integer.Dense](r, part)
		if pixel != nil {
			c, x = &integer.Conv{Window: point, Groups: 1, Weights: d.Weights}, pixel
		}
		take, whole := madeBy[*integer.Take](r, x)
		if whole == nil || len(whole.Shape) != 3 || take.Axis != 2 || c.Groups < 1 {
			return nil
		}
		if all == nil {
			all, source = &integer.Conv{Window: c.Window, Weights: integer.Weights{Bits: c.Bits}}, whole
		}
		convs, channels = append(convs, c), append(channels, take.Indices...)
		first := convs[0]
		if whole != source || c.Window != all.Window || c.Bits != all.Bits || part.Format != parts[0].Format ||
			len(c.Channels) != part.Channels() ||
			len(c.Codes)*first.Groups != len(first.Codes)*c.Groups ||
			len(c.Channels)*first.Groups != len(first.Channels)*c.Groups ||
			len(c.Codes)/len(c.Channels)*c.Groups != c.Taps()*len(take.Indices) ||
			!r.spend(len(c.Codes)+48*len(c.Channels)) {
			return nil
		}
		all.Groups += c.Groups
		all.Bias = append(all.Bias, c.Bias...)
		all.Channels = append(all.Channels, c.Channels...)
	}
	for row := range len(convs[0].Codes) / len(convs[0].Channels) {
		for _, c := range convs {
			all.Codes = append(all.Codes, c.Codes[row*len(c.Channels):][:len(c.Channels)]...)
		}
	}
	return r.convolution(all, parts[0].Like(with(parts[0].Shape, 2, len(all.Channels))), r.taken(source, 2, channels))
}

// strided undoes the slice by which [builder.depthwise] lengthens a stride, or returns nil.
func (r *reader) strided(x *integer.Tensor, axis int, indices []int) *integer.Tensor {
	c, image := madeBy[*integer.Conv](r, x)
	if image == nil || len(image.Shape) != 3 || len(x.Shape) != 3 || axis > 1 || c.Groups == 1 || len(indices) < 2 {
		return nil
	}
	for i, index := range indices {
		if index != i*indices[1] {
			return nil
		}
	}
	longer, y := *c, x.Like(with(x.Shape, axis, len(indices)))
	longer.Stride[axis] *= indices[1]
	if !gives(longer.Window, y, image) {
		return nil
	}
	return r.layer(&longer, y, image)
}

// subtraction undoes the negation in [builder.sum], if q is one, and returns the op and its second operand.
func (r *reader) subtraction(sum *integer.Add, y, p, q *integer.Tensor) (*integer.Add, *integer.Tensor) {
	image := r.unshaped(q)
	var x *integer.Tensor
	l := r.made[image]
	if l != nil && l.Weights() != nil {
		x = l.Inputs[0]
	}
	if x == nil || sum.Subtract || y.Type != integer.Int8 || x.Type != y.Type || !slices.Equal(x.Shape, image.Shape) ||
		x.Scale != q.Scale || x.Zero != -1-q.Zero || q.Format != whole(q).Format ||
		!reflect.DeepEqual(*r.made[image].Weights(), negation(x.Channels()).Weights) || !r.spend(1<<16) {
		return sum, q
	}
	difference := sumOf(y, p, x, true)
	if !samePairs(y, p, x, difference.Apply, func(i, j int64) int64 { return sum.Apply(i, -j) }) {
		return sum, q
	}
	return difference, r.view(x, q.Shape...)
}

// softmaxLast undoes the reshape after a softmax, so that a model is seen to end with one.
func (r *reader) softmaxLast(t *integer.Tensor) *integer.Tensor {
	l := r.made[r.unshaped(t)]
	if l != nil && l.Output != t && l.Output.Channels() == t.Channels() {
		switch l.Op.(type) {
		case *integer.Softmax, *integer.Softmax16:
			r.name = t.Name
			return r.layer(l.Op, t.Like(t.Shape), r.view(l.Inputs[0], t.Shape...))
		}
	}
	return t
}
