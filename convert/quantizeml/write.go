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
	"github.com/go-qat/qat/internal/qmlfile"
	"github.com/go-qat/qat/quantizers"
)

// Write writes a model of the fixedpoint target as a file of QuantizeML. A final
// softmax or sigmoid stays in float there. Nothing is written if QuantizeML has
// no layer that gives some layer's integers.
func Write(w io.Writer, m *integer.Model) error {
	t, err := translate(m)
	if err != nil {
		return err
	}
	return t.file.Write(w)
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
	file           qmlfile.File
	names          map[*integer.Tensor]string // of the layers that compute them
	readers        map[*integer.Tensor][]*integer.Layer
	scaled         map[*integer.Tensor]bool // those that are a QFloat
	taken          map[string]bool
	notes          []string
}

type config = map[string]any

func translate(m *integer.Model) (*writer, error) {
	if m.Target != target {
		return nil, fmt.Errorf("want a model of the %s target, got %s", target, m.Target)
	}
	if err := cmp.Or(m.Validate(), m.CheckPerTensor()); err != nil {
		return nil, err
	}
	w := &writer{
		model: m, names: map[*integer.Tensor]string{}, readers: map[*integer.Tensor][]*integer.Layer{},
		scaled: map[*integer.Tensor]bool{}, taken: map[string]bool{},
	}
	w.file.Name = w.unique(cmp.Or(m.Name, "model"))
	clear(w.taken)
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
		name := w.add("Dequantizer", "dequantizer", config{}, w.names[logits]).Name
		if function != "" {
			name = w.add("Activation", t.Name, config{"activation": function}, name).Name
		}
		w.file.Outputs = append(w.file.Outputs, name)
	}
	return w, first
}

func (w *writer) notef(format string, args ...any) {
	w.notes = append(w.notes, fmt.Sprintf("layer %q: ", w.Name)+fmt.Sprintf(format, args...))
}

var notInScope = regexp.MustCompile(`^[^A-Za-z0-9]|[^\w-]`)

// unique returns a new name that TensorFlow takes as a scope.
func (w *writer) unique(wanted string) string {
	wanted = notInScope.ReplaceAllString(cmp.Or(wanted, "layer"), "_")
	if wanted[0] == '_' {
		wanted = "layer" + wanted
	}
	name := wanted
	for i := 1; w.taken[name]; i++ {
		name = fmt.Sprint(wanted, "_", i)
	}
	w.taken[name] = true
	return name
}

func (w *writer) add(class, name string, c config, inputs ...string) *qmlfile.Layer {
	l := &qmlfile.Layer{Name: w.unique(name), Class: class, Config: c, Inputs: inputs}
	if l.IsQuantized() && class != "QuantizedFlatten" && class != "QuantizedReshape" && class != "QuantizedPermute" {
		c["quant_config"] = &l.Quant
	}
	w.file.Layers = append(w.file.Layers, l)
	return l
}

func scalar(name string, v float32) *qmlfile.Weight {
	return &qmlfile.Weight{Name: name, Values: []float32{v}}
}

func fracBits(t *integer.Tensor) int { return -math.Ilogb(float64(t.Scale)) }

// reach returns a range_max that gives a format of so many value bits t's binary point.
func reach(t *integer.Tensor, valueBits int) *qmlfile.Weight {
	return scalar("range_max", float32(math.Ldexp(0.99, valueBits-fracBits(t))))
}

func (w *writer) input(t *integer.Tensor) {
	w.Layer = &integer.Layer{Name: t.Name}
	if len(t.Shape) != 1 && len(t.Shape) != 3 {
		w.notef("Akida takes vectors and images, not shape %v", t.Shape)
	}
	shape := append([]any{nil}, each(len(t.Shape), func(i int) any { return t.Shape[i] })...)
	name := w.add("InputLayer", t.Name, config{"batch_input_shape": shape, "dtype": "float32"}).Name
	w.file.Inputs = append(w.file.Inputs, name)

	// An unsigned input is a QFloat, which only products take. Others get a sign bit.
	valueBits := max(bits.Len64(uint64(t.Reach()-1)), fracBits(t))
	w.scaled[t] = t.Min == t.Zero && w.onlyMultiplied(t)
	c := config{"bitwidth": valueBits + 1, "signed": !w.scaled[t], "axis": "per-tensor"}
	if w.scaled[t] {
		c["bitwidth"] = valueBits
	}
	first := w.only(t)
	if _, conv := first.Op.(*integer.Conv); t.Min == t.Zero && (!conv || first.Output.Min != first.Output.Zero || t.Channels() != 1 && t.Channels() != 3) {
		w.notef("Akida takes an input that is never negative only as 1 or 3 channels into a convolution with a ReLU")
	}
	q := w.add("InputQuantizer", "input_quantizer", c, name)
	q.Weights, w.names[t] = []*qmlfile.Weight{scalar("range_min", 0), reach(t, valueBits)}, q.Name
}

func (w *writer) onlyMultiplied(t *integer.Tensor) bool {
	return !slices.ContainsFunc(w.readers[t], func(l *integer.Layer) bool {
		switch l.Op.(type) {
		case *integer.Conv, *integer.Dense:
			return false
		case *integer.Reshape:
			return !w.onlyMultiplied(l.Output)
		}
		return true
	})
}

func (w *writer) layer() (err error) {
	if function, _ := w.model.Activation(w.Output); function != "" && w.readers[w.Output] == nil {
		return nil
	}
	if slices.ContainsFunc(w.Inputs, func(t *integer.Tensor) bool { return t.Constant != nil }) {
		return errors.New("no layer of QuantizeML takes a constant")
	}
	in, out := w.Inputs[0], w.Output
	var last *qmlfile.Layer
	switch op := w.Op.(type) {
	case *integer.Conv:
		return w.conv(op)
	case *integer.Dense:
		return w.dense(op)
	case *integer.Add:
		return w.sum(op)
	case *integer.MaxPool:
		w.notef("Akida pools only between a convolution and its ReLU, with the padding of the convolution")
		last, err = w.maxPool(w.Layer, w.names[in], "valid")
	case *integer.Concat:
		name := w.names[in]
		for _, t := range w.Inputs[1:] {
			last = w.add("QuantizedConcatenate", w.Name, config{"axis": op.Axis - len(out.Shape)}, name, w.names[t])
			name = last.Name
		}
		if op.Axis != len(out.Shape)-1 {
			w.notef("Akida concatenates only channels")
		}
	case *integer.Reshape:
		last = w.reshape()
	case *integer.Transpose:
		w.notef("Akida cannot permute axes")
		last = w.add("QuantizedPermute", w.Name, config{"dims": each(len(op.Order), func(i int) int { return op.Order[i] + 1 })}, w.names[in])
	case *integer.Table:
		err = fmt.Errorf("QuantizeML has no layer that gives the same table of %s", cmp.Or(op.Function, "its function"))
	default:
		err = fmt.Errorf("QuantizeML has no layer for %T", op)
	}
	if last != nil {
		w.names[out] = last.Name
	}
	return err
}

func (w *writer) reshape() *qmlfile.Layer {
	in, out := w.Inputs[0], w.Output
	w.scaled[out] = w.scaled[in]
	long := func(t *integer.Tensor) []int {
		return slices.DeleteFunc(slices.Clone(t.Shape), func(n int) bool { return n == 1 })
	}
	if slices.Equal(in.Shape, out.Shape) {
		return &qmlfile.Layer{Name: w.names[in]}
	}
	if moves := !slices.Equal(long(in), long(out)); moves {
		if _, dense := w.only(out).Op.(*integer.Dense); !dense || len(out.Shape) != 1 {
			w.notef("Akida reshapes only to flatten the input of a dense layer")
		}
		if len(out.Shape) == 1 && !w.scaled[in] {
			return w.add("QuantizedFlatten", w.Name, config{}, w.names[in])
		}
	}
	return w.add("QuantizedReshape", w.Name, config{"target_shape": out.Shape}, w.names[in])
}

// only returns the one layer that reads t, or an empty one.
func (w *writer) only(t *integer.Tensor) *integer.Layer {
	if len(w.readers[t]) == 1 && !slices.Contains(w.model.Outputs, t) {
		return w.readers[t][0]
	}
	return new(integer.Layer)
}

// quantize gives l the output quantizer of t's binary point and so many bits.
func quantize(l *qmlfile.Layer, t *integer.Tensor, bits int, signed bool) {
	l.Quant.Output = &quantizers.QuantizerConfig{Bits: bits, Signed: &signed, Axis: []byte(`"per-tensor"`), BufferBits: 32}
	if signed {
		bits--
	}
	l.Weights = append(l.Weights, reach(t, bits), scalar("rescaling_rate", 1))
}

// finish ends a block at l with the ReLU, if any, and the quantizer that give t its limits.
func (w *writer) finish(l *qmlfile.Layer, t *integer.Tensor) error {
	lo, hi := int64(t.Min-t.Zero), int64(t.Max-t.Zero)
	valueBits := max(bits.Len64(uint64(hi)), fracBits(t), 1)
	width, signed := valueBits+1, true
	switch {
	case lo == 0:
		c := config{"max_value": nil}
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
