package quantizeml

import (
	"cmp"
	"errors"
	"fmt"
	"io"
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
	isQFloat       map[*integer.Tensor]bool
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
	if len(m.States) > 0 {
		return nil, fmt.Errorf("QuantizeML cannot keep the state %q from one sample to the next", m.States[0].Input.Name)
	}
	if slices.ContainsFunc(m.Layers, func(l *integer.Layer) bool { return l.Output.Scales != nil }) {
		return nil, errOnlyWhole
	}
	w := &writer{
		model: m, names: map[*integer.Tensor]string{}, readers: map[*integer.Tensor][]*integer.Layer{},
		isQFloat: map[*integer.Tensor]bool{}, layers: map[string]*savedLayer{}, noted: map[string]bool{},
	}
	w.file.Name = w.unique(cmp.Or(m.Name, "model"))
	for _, l := range m.Layers {
		for _, t := range l.Inputs {
			w.readers[t] = append(w.readers[t], l)
		}
	}
	if len(m.Inputs) > 1 || len(m.Outputs) > 1 {
		note := fmt.Sprintf("Akida takes one input and one output, not %d and %d", len(m.Inputs), len(m.Outputs))
		w.notes = append(w.notes, note)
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
	note := fmt.Sprintf("layer %q: ", w.Name) + fmt.Sprintf(format, args...)
	if !w.noted[note] {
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
		name = fmt.Sprint(wanted, "-", i) // Keras's own names end in _1, so this cannot clash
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

func (w *writer) layer() (err error) {
	function, _ := w.model.Activation(w.Output)
	if function != "" && w.readers[w.Output] == nil {
		return nil
	}
	if slices.ContainsFunc(w.Inputs, func(t *integer.Tensor) bool { return t.Constant != nil }) {
		return errors.New("no layer of QuantizeML takes a constant")
	}
	in, out := w.Inputs[0], w.Output
	var last *savedLayer
	switch op := w.Op.(type) {
	case *integer.Conv:
		if w.isCameraInput(in) && out.Min != out.Zero {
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
		dims := each(len(op.Order), func(i int) int { return op.Order[i] + 1 })
		last = w.add("QuantizedPermute", w.Name, object{"dims": dims}, w.names[in])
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

// soleReader returns the one layer that reads t, or an empty one.
func (w *writer) soleReader(t *integer.Tensor) *integer.Layer {
	if len(w.readers[t]) == 1 && !slices.Contains(w.model.Outputs, t) {
		return w.readers[t][0]
	}
	return new(integer.Layer)
}
