package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/bits"
	"regexp"
	"slices"

	"github.com/go-qat/qat/integer"
)

// Write writes a model of the fixedpoint target as a file of QuantizeML. A final
// softmax or sigmoid stays in float there. Nothing is written if QuantizeML has
// no layer that gives some layer's integers. For a model that [Read] gave, see
// [WriteOrigin].
func Write(w io.Writer, m *integer.Model) error {
	t, err := translate(m)
	if err != nil {
		return err
	}
	return t.file.write(w)
}

// Akida returns a line for each layer of a fixedpoint model that QuantizeML cannot
// hold, or that cnn2snn would not convert for Akida 2. It says nothing of whether
// the model fits a given chip.
func Akida(m *integer.Model) []string {
	t, err := translate(m)
	if t == nil {
		return []string{err.Error()}
	}
	return t.notes
}

type writer struct {
	*integer.Layer // being written
	model          *integer.Model
	file           savedModel
	names          map[*integer.Tensor]string // of the layers that compute them
	readers        map[*integer.Tensor][]*integer.Layer
	scaled         map[*integer.Tensor]bool // those that are a QFloat
	layers         map[string]*savedLayer
	notes          []string
	noted          map[string]bool
}

func translate(m *integer.Model) (*writer, error) {
	if m.Target != target {
		return nil, fmt.Errorf("want a model of the %s target, got %s", target, m.Target)
	}
	if err := m.Validate(); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(m.Layers, func(l *integer.Layer) bool { return l.Output.Scales != nil }) {
		return nil, errOnlyWhole
	}
	w := &writer{
		model: m, names: map[*integer.Tensor]string{}, readers: map[*integer.Tensor][]*integer.Layer{},
		scaled: map[*integer.Tensor]bool{}, layers: map[string]*savedLayer{}, noted: map[string]bool{},
	}
	w.file.Name = w.unique(cmp.Or(m.Name, "model"))
	for _, l := range m.Layers {
		for _, t := range l.Inputs {
			w.readers[t] = append(w.readers[t], l)
		}
	}
	if len(m.Inputs) > 1 || len(m.Outputs) > 1 {
		w.notes = append(w.notes, fmt.Sprintf("Akida takes one input and one output, not %d and %d", len(m.Inputs), len(m.Outputs)))
	}
	for _, t := range m.Inputs {
		w.input(t)
	}
	var first error
	for _, w.Layer = range m.Layers {
		if w.names[w.Output] != "" {
			continue // fused with an earlier one
		}
		if err := w.layer(); err != nil {
			w.notef("%v", err)
			first = cmp.Or(first, fmt.Errorf("layer %q: %w", w.Name, err))
		}
	}
	for _, t := range m.Outputs {
		function, logits := m.Activation(t)
		name := w.add("Dequantizer", "dequantizer", object{}, w.names[logits]).Name
		if function != "" {
			name = w.add("Activation", t.Name, object{"activation": function}, name).Name
		}
		w.file.Outputs = append(w.file.Outputs, name)
	}
	return w, first
}

func (w *writer) notef(format string, args ...any) {
	if note := fmt.Sprintf("layer %q: ", w.Name) + fmt.Sprintf(format, args...); !w.noted[note] {
		w.notes, w.noted[note] = append(w.notes, note), true
	}
}

var notInScope = regexp.MustCompile(`^[^A-Za-z0-9]|[^\w-]`)

// unique returns a new name that TensorFlow takes as a scope.
func (w *writer) unique(wanted string) string {
	wanted = notInScope.ReplaceAllString(cmp.Or(wanted, "layer"), "_")
	if wanted[0] == '_' {
		wanted = "layer" + wanted
	}
	name := wanted
	for i := 1; w.layers[name] != nil; i++ {
		name = fmt.Sprint(wanted, "-", i) // which Keras's own names never end in
	}
	return name
}

func (w *writer) add(class, name string, c object, inputs ...string) *savedLayer {
	l := &savedLayer{Name: w.unique(name), Class: class, Config: c, Inputs: inputs}
	if l.isQuantized() && class != "QuantizedFlatten" && class != "QuantizedReshape" && class != "QuantizedPermute" {
		c["quant_config"] = &l.Quant
	}
	w.file.Layers, w.layers[l.Name] = append(w.file.Layers, l), l
	return l
}

func scalar(name string, v float32) *savedWeight {
	return &savedWeight{Name: name, Values: []float32{v}}
}

func fracBits(t *integer.Tensor) int { return -math.Ilogb(float64(t.Scale)) }

// reach returns a range_max that gives a format of so many value bits t's binary point.
func reach(t *integer.Tensor, valueBits int) *savedWeight {
	return scalar("range_max", float32(math.Ldexp(0.99, valueBits-fracBits(t))))
}

func (w *writer) layer() (err error) {
	if function, _ := w.model.Activation(w.Output); function != "" && w.readers[w.Output] == nil {
		return nil
	}
	if slices.ContainsFunc(w.Inputs, func(t *integer.Tensor) bool { return t.Constant != nil }) {
		return errors.New("no layer of QuantizeML takes a constant")
	}
	in, out := w.Inputs[0], w.Output
	var last *savedLayer
	switch op := w.Op.(type) {
	case *integer.Conv:
		if w.isPicture(in) && out.Min != out.Zero {
			return w.inputStage(op)
		}
		return w.conv(op)
	case *integer.Dense:
		return w.dense(op)
	case *integer.Add:
		return w.sum(op)
	case *integer.MaxPool:
		w.notef("Akida pools only between a convolution and its ReLU, with the padding of the convolution")
		last, err = w.maxPool(w.Layer, w.names[in], "valid")
	case *integer.Concat:
		last = w.concat(op)
	case *integer.Take:
		w.notef("Akida cannot pick positions")
		last = w.take(w.names[in], op.Axis, op.Indices)
	case *integer.Pad:
		last = w.pad(in, op.Amounts)
	case *integer.Reshape:
		last = w.reshape()
	case *integer.Transpose:
		w.notef("Akida cannot permute axes")
		last = w.add("QuantizedPermute", w.Name, object{"dims": each(len(op.Order), func(i int) int { return op.Order[i] + 1 })}, w.names[in])
	case *integer.Table:
		return w.table(op)
	default:
		err = fmt.Errorf("QuantizeML has no layer for %T", op)
	}
	if last != nil {
		w.names[out] = last.Name
	}
	return err
}

// only returns the one layer that reads t, or an empty one.
func (w *writer) only(t *integer.Tensor) *integer.Layer {
	if len(w.readers[t]) == 1 && !slices.Contains(w.model.Outputs, t) {
		return w.readers[t][0]
	}
	return new(integer.Layer)
}

// quantize gives l the output quantizer of t's binary point and so many bits.
func quantize(l *savedLayer, t *integer.Tensor, bits int, signed bool) {
	l.Quant.Output = &quantizerConfig{Bits: bits, Signed: &signed, Axis: []byte(`"per-tensor"`), BufferBits: 32}
	if signed {
		bits--
	}
	l.Weights = append(l.Weights, reach(t, bits), scalar("rescaling_rate", 1))
}

// finish ends a block at l with the ReLU, if any, and the quantizer that give t its limits.
func (w *writer) finish(l *savedLayer, t *integer.Tensor) error {
	lo, hi := int64(t.Min-t.Zero), int64(t.Max-t.Zero)
	valueBits := max(bits.Len64(uint64(hi)), fracBits(t), 1)
	width, signed := valueBits+1, true
	switch {
	case lo == 0:
		c := object{"max_value": nil}
		if hi != 1<<valueBits-1 {
			// Any width that holds the limit will do, and Akida has 4 and 8.
			if c["max_value"], valueBits = float32(hi)*t.Scale, max(valueBits, 4); valueBits > 4 {
				valueBits = max(valueBits, 7)
			}
		}
		l = w.add("QuantizedReLU", w.Name+"_relu", c, l.Name)
		if width, signed = valueBits, valueBits == 7; signed {
			width++
		}
	case lo != -1<<valueBits || hi != -lo-1:
		return fmt.Errorf("QuantizeML cannot clamp to [%v, %v]", t.Dequantize(t.Min), t.Dequantize(t.Max))
	}
	quantize(l, t, width, signed)
	w.names[t] = l.Name
	return nil
}
