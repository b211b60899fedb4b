package kmodel

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/quantizers"
)

// notes are what a kmodel has no fields for. Write leaves them in the trailer,
// as JSON after notesMark.
type notes struct {
	Name    string   `json:"name"`
	Input   port     `json:"input"`
	Outputs []port   `json:"outputs"`
	Layers  []string `json:"layers"`
}

const notesMark = "qat notes "

// A port is an input or an output. A uint8 stands for Scale × (code − Zero).
type port struct {
	Name  string  `json:"name"`
	Shape []int   `json:"shape"`
	Scale float32 `json:"scale"`
	Zero  int32   `json:"zero"`
}

func portOf(t *integer.Tensor) port { return port{t.Name, t.Shape, t.Scale, zeroOf(t.Format)} }

func (p port) tensor() *integer.Tensor {
	return &integer.Tensor{
		Name: p.Name, Shape: p.Shape,
		Format: quantizers.Format{Scale: p.Scale, Zero: p.Zero - 128, Min: math.MinInt8, Max: math.MaxInt8},
	}
}

// fixed returns a tensor that stands in for floats, with so many fractional bits.
func fixed(name string, shape []int, bits int) *integer.Tensor {
	f := quantizers.Format{Scale: float32(math.Ldexp(1, -bits)), Min: -math.MaxInt32, Max: math.MaxInt32}
	return &integer.Tensor{Name: name, Shape: shape, Type: integer.Int32, Format: f}
}

// Read returns a model that computes what a board would, with channels last.
//
// Only the files of [Write] record the scale of their input. In other files it is taken to span 0 to 1
// if its zero point is 0, and −1 to 1 if that is in the middle. Otherwise its scale is 1.
// An output that is not dequantized codes becomes an int32
// with 16 fractional bits, or 30 after a softmax.
func Read(data []byte) (*integer.Model, error) {
	f, err := Parse(data)
	if err != nil {
		return nil, err
	}
	r := &reader{File: f, data: data, listed: make([]bool, len(f.Layers))}
	r.machines.New = func() any { return newMachine(f) }
	r.trace()
	if text, ok := bytes.CutPrefix(f.Trailer, []byte(notesMark)); ok {
		// A file that was read back from flash can have more after the notes.
		if err := json.NewDecoder(bytes.NewReader(text)).Decode(&r.notes); err != nil {
			return nil, fmt.Errorf("the notes after the last layer: %w", err)
		}
	}
	m, err := r.model()
	if err == nil {
		err = m.Validate()
	}
	if err != nil {
		return nil, err
	}
	return m, nil
}

type reader struct {
	*File
	data     []byte
	notes    notes
	machines sync.Pool
	// For each layer: its result, the layer that wrote its first operand or −1,
	// and whether an op lists it among its steps.
	results []span
	sources []int
	listed  []bool
	writers map[uint32]int // the last layer to write to each address in main memory
}

// trace follows the data through main memory, to recover the shapes of the
// layers that only count their elements.
func (r *reader) trace() {
	r.writers = map[uint32]int{}
	for i, l := range r.Layers {
		in, out := l.spans()
		result, source := out[len(out)-1], -1
		if at, ok := r.writers[*in[0].address]; ok && in[0].storage != kpuCodes {
			source = at
		}
		switch l.(type) {
		case *Flatten, *FullyConnected, *GlobalAveragePool, *RemovePadding:
		default:
			_, channelwise := l.(*ChannelDequantize)
			if source >= 0 && (result.pixels() == 1 || channelwise) {
				like := r.results[source]
				if result.size()%like.pixels() == 0 && in[0].size() == like.size() {
					result.Shape = Shape{like.Width, like.Height, uint32(result.size() / like.pixels())}
				}
			}
		}
		if result.storage != kpuCodes {
			r.writers[*result.address] = i
		}
		r.results, r.sources = append(r.results, result), append(r.sources, source)
	}
}

func (s Shape) axes() []int {
	if s.pixels() == 1 {
		return []int{int(s.Channels)}
	}
	return []int{int(s.Height), int(s.Width), int(s.Channels)}
}

func (r *reader) inputTensor() *integer.Tensor {
	conv, ok := r.Layers[0].(*Conv)
	switch {
	case !ok:
		return fixed("input", r.input().axes(), 16)
	case r.notes.Input.Shape != nil:
		return r.notes.Input.tensor()
	}
	p := port{"input", conv.From.axes(), 1, int32(conv.Padding)}
	switch conv.Padding {
	case 0:
		p.Scale = 1.0 / 255
	case 127, 128:
		p.Scale = 2.0 / 255
	}
	return p.tensor()
}

// A stop is a place in the program where a tensor can be stored or loaded.
type stop struct {
	*integer.Tensor
	span span
	next int // the layer to run after it
}

// after returns the stop at a layer's float result. If that is dequantized
// codes, the tensor has those codes.
func (r *reader) after(layer int, name string) stop {
	s := stop{fixed(name, r.results[layer].axes(), 16), r.results[layer], layer + 1}
	switch l := r.Layers[layer].(type) {
	case *Softmax:
		s.Tensor = fixed(name, s.Shape, 30)
	case *Dequantize:
		zero := math.Round(float64(-l.Bias / l.Scale))
		if l.Scale > 0 && zero >= 0 && zero <= math.MaxUint8 && math.Abs(zero+float64(l.Bias/l.Scale)) < 1e-3 {
			s.Tensor = port{name, s.Shape, l.Scale, int32(zero)}.tensor()
		}
	}
	return s
}

func (r *reader) model() (*integer.Model, error) {
	start := stop{r.inputTensor(), r.input(), 0}
	if shapes.Check(start.Shape) != nil || start.Size() > start.span.size() ||
		start.Size()%int(start.span.Channels) != 0 {
		return nil, fmt.Errorf("the notes give an input of shape %v to a layer that reads %+v",
			start.Shape, start.span.Shape)
	}
	m := &integer.Model{Name: r.notes.Name, Target: target, Inputs: []*integer.Tensor{start.Tensor}}
	for i, out := range r.Outputs {
		layer, ok := r.writers[out.Address]
		if !ok || r.results[layer].storage != floats || r.results[layer].bytes() != int(out.Size) {
			return nil, fmt.Errorf("output %d: want the floats that a layer writes, got %d other bytes at %d",
				i, out.Size, out.Address)
		}
		end := r.after(layer, fmt.Sprint("output", i))
		if i < len(r.notes.Outputs) && len(r.notes.Outputs[i].Shape) > 0 &&
			shapes.Size(r.notes.Outputs[i].Shape) == end.Size() {
			end.Name, end.Shape = r.notes.Outputs[i].Name, r.notes.Outputs[i].Shape
		}
		// A final softmax is a layer of its own, so that a loss can read its logits.
		softmax := r.softmaxBefore(layer)
		if softmax >= 0 {
			logits := r.after(r.sources[softmax], end.Name+"/logits")
			logits.Shape = end.Shape
			m.Layers = append(m.Layers, r.layer(start, logits, ""), r.layer(logits, end, "softmax"))
		} else {
			m.Layers = append(m.Layers, r.layer(start, end, ""))
		}
		m.Outputs = append(m.Outputs, end.Tensor)
	}
	return m, nil
}

// softmaxBefore returns the softmax whose result, perhaps rounded, is the
// layer's, or −1.
func (r *reader) softmaxBefore(layer int) int {
	for layer >= 0 && r.sources[layer] >= 0 {
		source := r.sources[layer]
		if r.results[source].size() != r.results[layer].size() {
			break
		}
		switch r.Layers[layer].(type) {
		case *Softmax:
			if r.results[source].storage == floats {
				return layer
			}
			return -1
		case *Quantize, *Dequantize:
			layer = source
		default:
			return -1
		}
	}
	return -1
}

// layer returns what runs the program from one stop to another.
func (r *reader) layer(from, to stop, function string) *integer.Layer {
	op := &integer.Emulated{Function: function, File: r.data, RAM: int(r.MainBytes)}
	var layers []Layer
	for i := from.next; i < to.next; i++ {
		layers = append(layers, r.Layers[i])
		if !r.listed[i] {
			op.Steps, r.listed[i] = append(op.Steps, r.step(i)), true
		}
	}
	if function != "" { // what lies between serves other outputs
		layers = nil
		for i := to.next - 1; i >= from.next; i = r.sources[i] {
			layers = slices.Insert(layers, 0, r.Layers[i])
		}
	}
	op.Run = func(y, x []int32) {
		m := r.machines.Get().(*Machine)
		defer r.machines.Put(m)
		from.store(m, x)
		m.run(layers)
		to.load(m, y)
	}
	return &integer.Layer{Name: to.Name, Op: op, Inputs: []*integer.Tensor{from.Tensor}, Output: to.Tensor}
}

func (s stop) store(m *Machine, x []int32) {
	m.scratch.Reset()
	planar, data := parallel.Borrow[int32](&m.scratch, len(x)), m.room(s.span)
	channels := s.Channels()
	if s.next == 0 { // an input of any shape can come as one channel
		channels = int(s.span.Channels)
	}
	shapes.TransposeInto(planar, x, len(x)/channels, channels)
	if s.span.storage == floats {
		each(reals(data), planar, s.Dequantize)
	} else {
		each(data[:len(x)], planar, func(code int32) uint8 { return uint8(code + 128) })
	}
	m.store(s.span, data)
}

func (s stop) load(m *Machine, y []int32) {
	planar := parallel.Borrow[int32](&m.scratch, len(y))
	each(planar, reals(m.load(s.span)), s.Quantize)
	shapes.TransposeInto(y, planar, s.Channels(), len(planar)/s.Channels())
}

func (r *reader) step(i int) integer.Step {
	result := r.results[i]
	s := integer.Step{Name: fmt.Sprint(i), Op: typeName(r.Layers[i]), Shape: result.axes(), Bits: 8}
	if i < len(r.notes.Layers) {
		s.Name = r.notes.Layers[i]
	}
	if result.storage == floats {
		s.Bits = 32
	}
	switch l := r.Layers[i].(type) {
	case *Conv:
		s.Weights, s.WeightBits, s.MACs = len(l.Weights), 8, len(l.Weights)*l.From.pixels()
		if r.WideWeights {
			s.WeightBits = 16
		}
		if l.Depthwise {
			s.Op = "Depthwise"
		}
	case *FullyConnected:
		s.Weights, s.WeightBits, s.MACs = len(l.Weights), 32, len(l.Weights)
	}
	return s
}
