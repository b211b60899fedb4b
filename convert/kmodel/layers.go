package kmodel

import (
	"reflect"

	"github.com/go-qat/qat/internal/parallel"
)

// A Layer is one step of a file. Its fields are those of the SDK's argument
// struct, in order.
type Layer interface {
	// spans returns the operands. Where there are two outputs, they are copies.
	spans() (in, out []span)
	// compute sets y from the operands, each one channel after another.
	compute(y []byte, x [][]byte, s *parallel.Scratch)
}

// layerTypes has each type that the SDK's runtime implements, by its number.
var layerTypes = map[uint32]reflect.Type{
	1:     reflect.TypeFor[Add](),
	2:     reflect.TypeFor[QuantizedAdd](),
	5:     reflect.TypeFor[GlobalAveragePool](),
	8:     reflect.TypeFor[QuantizedMaxPool](),
	9:     reflect.TypeFor[AveragePool](),
	11:    reflect.TypeFor[Quantize](),
	12:    reflect.TypeFor[Dequantize](),
	13:    reflect.TypeFor[Requantize](),
	14:    reflect.TypeFor[L2Normalize](),
	15:    reflect.TypeFor[Softmax](),
	16:    reflect.TypeFor[Concat](),
	17:    reflect.TypeFor[QuantizedConcat](),
	18:    reflect.TypeFor[FullyConnected](),
	20:    reflect.TypeFor[Flatten](),
	22:    reflect.TypeFor[Resize](),
	23:    reflect.TypeFor[QuantizedResize](),
	24:    reflect.TypeFor[ChannelDequantize](),
	25:    reflect.TypeFor[Logistic](),
	10240: reflect.TypeFor[Conv](),
	10241: reflect.TypeFor[AddPadding](),
	10242: reflect.TypeFor[RemovePadding](),
	10243: reflect.TypeFor[Upload](),
}

// toMain is the flag of a layer that writes to main memory.
const toMain = 1

// Unary begins a layer with one input. In and Out are addresses.
type Unary struct{ Flags, In, Out uint32 }

func (u *Unary) between(in Shape, from storage, out Shape, to storage) (inputs, outputs []span) {
	return []span{{&u.In, in, from}}, []span{{&u.Out, out, to}}
}

// Elementwise begins a layer that maps Count elements to as many.
type Elementwise struct {
	Unary
	Count uint32
}

func (e *Elementwise) mapping(from, to storage) (in, out []span) {
	return e.between(Shape{1, 1, e.Count}, from, Shape{1, 1, e.Count}, to)
}

// Affine maps codes to real numbers: real = code × Scale + Bias.
type Affine struct{ Scale, Bias float32 }

// Quantize rounds floats to codes.
type Quantize struct {
	Elementwise
	Affine
}

// Dequantize turns codes into floats.
type Dequantize Quantize

// ChannelDequantize turns codes into floats, with an [Affine] for each channel.
type ChannelDequantize struct {
	Unary
	Pixels   uint32
	Channels []Affine
}

// Requantize looks codes up in a table.
type Requantize struct {
	Elementwise
	Table [256]uint8
}

// Softmax is the softmax of a vector of floats.
type Softmax struct{ Elementwise }

// Logistic is the sigmoid of each float.
type Logistic struct{ Elementwise }

// L2Normalize scales a vector of floats to length 1.
type L2Normalize struct{ Elementwise }

// Add sums Count pairs of floats. A, B and Out are addresses.
type Add struct{ Flags, A, B, Out, Count uint32 }

// A Scaling is how a quantized add treats one of its tensors.
type Scaling struct{ Offset, Multiplier, Shift int32 }

// QuantizedAdd sums codes. Each input becomes (code + Offset) × Multiplier >>
// Shift, with the shift made once if both have the same. Their sum is then
// multiplied, shifted with a carry, offset and saturated.
type QuantizedAdd struct {
	Add
	ScaleA, ScaleB, ScaleOut Scaling
}

// GlobalAveragePool takes the mean of each channel of floats.
type GlobalAveragePool struct {
	Unary
	Pixels, Channels uint32
}

// QuantizedMaxPool takes the largest code in each window.
type QuantizedMaxPool struct {
	Unary
	From, To              Shape
	Size, Stride, Padding [2]uint32 // across, then down
}

// AveragePool takes the mean of the floats in each window, padding not counted.
type AveragePool struct {
	QuantizedMaxPool
	Activation uint32 // which the runtime ignores
}

// QuantizedConcat copies ranges of codes one after another.
type QuantizedConcat struct {
	Flags, Out uint32
	Parts      []Range
}

// Concat is QuantizedConcat for floats.
type Concat struct{ QuantizedConcat }

// FullyConnected multiplies a vector of floats by a matrix, on the processor.
type FullyConnected struct {
	Unary
	Inputs     uint32
	Activation uint32    // none, ReLU or ReLU6
	Weights    []float32 // a row for each output
	Bias       []float32
}

// Flatten reorders an image of floats so that its channels come last.
type Flatten struct {
	Unary
	Shape
}

// QuantizedResize scales an image of codes by picking the nearest pixels.
type QuantizedResize struct {
	Unary
	From          Shape
	Width, Height uint32
	AlignCorners  uint32 // which the runtime ignores
}

// Resize is QuantizedResize for floats.
type Resize struct{ QuantizedResize }

// Upload copies an image to the KPU's memory.
type Upload struct {
	Unary
	Shape
}

// AddPadding makes a vector the first pixel of a 4×4 image in the KPU's memory.
type AddPadding struct {
	Unary
	Channels uint32
}

// RemovePadding takes one pixel of a 4×4 image in main memory.
type RemovePadding AddPadding

func (l *Quantize) spans() (in, out []span)    { return l.mapping(floats, codes) }
func (l *Dequantize) spans() (in, out []span)  { return l.mapping(codes, floats) }
func (l *Requantize) spans() (in, out []span)  { return l.mapping(codes, codes) }
func (l *Softmax) spans() (in, out []span)     { return l.mapping(floats, floats) }
func (l *Logistic) spans() (in, out []span)    { return l.mapping(floats, floats) }
func (l *L2Normalize) spans() (in, out []span) { return l.mapping(floats, floats) }
func (l *Upload) spans() (in, out []span)      { return l.between(l.Shape, codes, l.Shape, kpuCodes) }

func (l *ChannelDequantize) spans() (in, out []span) {
	shape := Shape{l.Pixels, 1, uint32(len(l.Channels))}
	return l.between(shape, codes, shape, floats)
}

func (l *Add) operands(s storage) (in, out []span) {
	return []span{flat(&l.A, l.Count, s), flat(&l.B, l.Count, s)}, []span{flat(&l.Out, l.Count, s)}
}

func (l *Add) spans() (in, out []span)          { return l.operands(floats) }
func (l *QuantizedAdd) spans() (in, out []span) { return l.operands(codes) }

func (l *GlobalAveragePool) spans() (in, out []span) {
	return l.between(Shape{l.Pixels, 1, l.Channels}, floats, Shape{1, 1, l.Channels}, floats)
}

// image returns the input as the runtime reads it, by the output's channels.
func (l *QuantizedMaxPool) image() Shape            { return Shape{l.From.Width, l.From.Height, l.To.Channels} }
func (l *QuantizedMaxPool) spans() (in, out []span) { return l.between(l.image(), codes, l.To, codes) }
func (l *AveragePool) spans() (in, out []span)      { return l.between(l.image(), floats, l.To, floats) }

func (l *QuantizedConcat) joining(s storage, elementBytes uint32) (in, out []span) {
	total := 0
	for i, part := range l.Parts {
		in = append(in, flat(&l.Parts[i].Address, part.Size/elementBytes, s))
		total = min(total+in[i].size(), maxBytes+1)
	}
	return in, []span{flat(&l.Out, uint32(total), s)}
}

func (l *QuantizedConcat) spans() (in, out []span) { return l.joining(codes, 1) }
func (l *Concat) spans() (in, out []span)          { return l.joining(floats, 4) }

func (l *FullyConnected) spans() (in, out []span) {
	return l.between(Shape{1, 1, l.Inputs}, floats, Shape{1, 1, uint32(len(l.Bias))}, floats)
}

func (l *Flatten) spans() (in, out []span) {
	return l.between(l.Shape, floats, Shape{1, 1, uint32(l.size())}, floats)
}

func (l *QuantizedResize) to() Shape               { return Shape{l.Width, l.Height, l.From.Channels} }
func (l *QuantizedResize) spans() (in, out []span) { return l.between(l.From, codes, l.to(), codes) }
func (l *Resize) spans() (in, out []span)          { return l.between(l.From, floats, l.to(), floats) }

func (l *AddPadding) spans() (in, out []span) {
	return l.between(Shape{1, 1, l.Channels}, codes, Shape{minSide, minSide, l.Channels}, kpuCodes)
}

func (l *RemovePadding) spans() (in, out []span) {
	reach := product(l.Channels-1, minSide, minSide) + 1
	return l.between(Shape{1, 1, uint32(reach)}, codes, Shape{1, 1, l.Channels}, codes)
}

func (l *ChannelDequantize) decode(d *decoder) {
	var channels uint32
	d.read(&l.Unary)
	d.read(&channels)
	d.read(&l.Pixels)
	l.Channels = list[Affine](d, int(channels))
}

func (l *ChannelDequantize) encode(e *encoder) {
	e.write(l.Unary, uint32(len(l.Channels)), l.Pixels, l.Channels)
}

func (l *QuantizedConcat) decode(d *decoder) {
	var head [3]uint32
	d.read(&head)
	l.Flags, l.Out, l.Parts = head[0], head[1], list[Range](d, int(head[2]))
}

func (l *QuantizedConcat) encode(e *encoder) { e.write(l.Flags, l.Out, uint32(len(l.Parts)), l.Parts) }

func (l *FullyConnected) decode(d *decoder) {
	var head [3]uint32
	d.read(&l.Unary)
	d.read(&head)
	l.Inputs, l.Activation = head[0], head[2]
	l.Weights = list[float32](d, product(head[0], head[1]))
	l.Bias = list[float32](d, int(head[1]))
}

func (l *FullyConnected) encode(e *encoder) {
	e.write(l.Unary, l.Inputs, uint32(len(l.Bias)), l.Activation, l.Weights, l.Bias)
}
