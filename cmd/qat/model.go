package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// modelFlags say how to read the model, and where it ends.
type modelFlags struct {
	cmd     *cobra.Command
	weights string
	shapes  []string
	outputs []string
	states  []string
	fixed   []string
	logits  bool
	reset   bool
}

func (f *modelFlags) register(cmd *cobra.Command) {
	f.cmd = cmd
	cmd.Flags().StringVar(&f.weights, "weights", "", "take the model's weights from `FILE`")
	cmd.Flags().StringArrayVar(&f.shapes, "input-shape", nil,
		"`SHAPE` of one sample, as in 96,96,3, if the model leaves it open; once for each input")
	cmd.Flags().StringSliceVar(&f.outputs, "outputs", nil, "end a float .onnx or .tflite model at the tensors `NAME,...`")
	cmd.Flags().StringSliceVar(&f.states, "state", nil,
		"feed an input with what an output was in the sample before, as in `IN=OUT`; once for each pair")
	cmd.Flags().StringSliceVar(&f.fixed, "fix-input", nil,
		"make an input of a float .onnx or .tflite model a constant, as in `NAME=NUMBER`")
	cmd.Flags().BoolVar(&f.reset, "reset-states", false, "start a stateful recurrent layer from zeros for each sample")
	cmd.Flags().BoolVar(&f.logits, "logits", false, "leave out a final softmax")
}

// files returns what loading the model at path reads.
func (f *modelFlags) files(path string) []string {
	if f.weights == "" && strings.EqualFold(filepath.Ext(path), ".json") {
		beside, _ := keras.FindWeights(path) // loading reports it
		return []string{path, beside}
	}
	return []string{path, f.weights}
}

// A model is what a command works on. It has layers unless it came from an
// integer file, and is frozen once it is needed so.
type model struct {
	path   string
	layers *layers.Model
	frozen *integer.Model
	logits bool
	maxRAM int // the budget of its C, or 0
}

// load reads a model. If d is not nil, it gives the sizes that the model leaves open, and takes the model's scaling.
func (f *modelFlags) load(path string, d *dataFlags) (*model, error) {
	states, err := parseStates(f.states)
	if err != nil {
		return nil, err
	}
	m, err := f.open(path, d, states)
	if err != nil {
		return nil, err
	}
	if d != nil {
		d.adoptScaling(m)
	}
	return m, m.keep(states)
}

// open is load without --state. The states only say which inputs the data lacks.
func (f *modelFlags) open(path string, d *dataFlags, states []layers.State) (*model, error) {
	m := &model{path: path, logits: f.logits}
	config, err := readConfigFile(f.cmd)
	if err != nil {
		return nil, err
	}
	if convert.CanOpen(path) {
		if config.substitutes != nil {
			return nil, usagef("the substitutes in --config are for a Keras file, got %s", path)
		}
		where := "on a " + filepath.Ext(path) + " file"
		if err := refuse(f.cmd, where, "weights", "reset-states"); err != nil {
			return nil, err
		}
		options := convert.OpenOptions{Outputs: f.outputs}
		if options.Constants, err = parseConstants(f.fixed); err != nil {
			return nil, err
		}
		var opened convert.Opened
		err := f.withShapes(d, states, func(shapes [][]int) (err error) {
			options.InputShapes = shapes
			opened, err = convert.Open(path, options)
			return err
		})
		m.layers = opened.Model
		if opened.Frozen != nil {
			m.setFrozen(opened.Frozen)
		}
		return m, err
	}
	if format, ok := exportFormat(path, ""); ok {
		return nil, fmt.Errorf("%s: qat writes %s files but does not read them; give the .keras file of the same model",
			path, format.Extension)
	}
	if err := refuse(f.cmd, "on a Keras file", "outputs", "fix-input"); err != nil {
		return nil, err
	}
	err = f.withShapes(d, states, func(shapes [][]int) (err error) {
		m.layers, err = keras.Load(path, keras.Options{
			Weights: f.weights, ResetStates: f.reset, Substitutes: config.substitutes, InputShapes: shapes,
		})
		return err
	})
	return m, err
}

// withShapes calls load with the shapes of --input-shape. If that leaves sizes open, it calls it again with the data's.
func (f *modelFlags) withShapes(d *dataFlags, states []layers.State, load func(shapes [][]int) error) error {
	var shapes [][]int
	for _, text := range f.shapes {
		shape, err := parseShape(text)
		if err != nil {
			return err
		}
		shapes = append(shapes, shape)
	}
	err := loadOrRefuse(load, shapes)
	inputs := openInputs(err)
	switch {
	case inputs == nil:
		return err
	case states != nil: // the data has no states, and does not tell the size of a step
		return fmt.Errorf("%w with --input-shape, once for each input and state", err)
	case d == nil || d.path == "":
		return fmt.Errorf("%w with --input-shape", err)
	}
	if shapes, err = d.shapes(inputs); err != nil {
		return err
	}
	return loadOrRefuse(load, shapes)
}

// A modelError says why a model's file cannot be loaded. Another export of the model may load.
type modelError struct{ error }

func (e modelError) Unwrap() error { return e.error }

func loadOrRefuse(load func(shapes [][]int) error, shapes [][]int) error {
	if err := load(shapes); err != nil {
		return modelError{err}
	}
	return nil
}

// openInputs returns a model's inputs if the error says that they have open sizes, or else nil.
func openInputs(err error) []data.Field {
	if open, ok := errors.AsType[*keras.ShapeError](err); ok {
		return fields(open.Names, open.Shapes)
	}
	if open, ok := errors.AsType[*convert.ShapeError](err); ok {
		return fields(open.Names, open.Shapes)
	}
	return nil
}

func parseShape(text string) (shape []int, err error) {
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(",x ()[]", r) }) {
		n, err := strconv.Atoi(part)
		if err != nil || n < 1 {
			return nil, usagef("--input-shape: want positive sizes without the batch, as in 96,96,3, got %q", text)
		}
		shape = append(shape, n)
	}
	return shape, nil
}

func fields(names []string, shapes [][]int) (all []data.Field) {
	for i, name := range names {
		all = append(all, data.Field{Name: name, Shape: shapes[i]})
	}
	return all
}

// ports returns the model's inputs and outputs.
func (m *model) ports() train.Ports {
	if m.layers != nil {
		return train.PortsOf(m.layers)
	}
	return train.FrozenPorts(m.frozen)
}

// classes returns how many classes the model would choose among, or 0 if it has
// several outputs. A lone score chooses between two.
func (m *model) classes() int {
	outputs := m.ports().Outputs
	if len(outputs) != 1 || len(outputs[0].Shape) == 0 {
		return 0
	}
	shape := outputs[0].Shape
	if !outputs[0].ChannelsFirst {
		return max(shape[len(shape)-1], 2)
	}
	return max(outputs[0].Shape[0], 2)
}

func (m *model) quantized() bool { return m.layers == nil || m.layers.Quantization() != nil }

// kind is the word for the model's arithmetic.
func (m *model) kind() string {
	if m.quantized() {
		return "integer"
	}
	return "float"
}

// freeze brings m.frozen up to date with the layers, if they are quantized.
func (m *model) freeze() error {
	if m.layers == nil || !m.quantized() {
		return nil
	}
	frozen, err := convert.Freeze(m.layers)
	if err != nil {
		return fmt.Errorf("%s: %w", m.path, err)
	}
	if m.frozen != nil { // as a budget made it
		frozen.Compact = frozen.Compact || m.frozen.Compact
		frozen.Small = frozen.Small || m.frozen.Small
	}
	frozen.MaxRAM, frozen.InputScaling = m.maxRAM, m.layers.InputScaling
	m.setFrozen(frozen)
	return nil
}

func (m *model) setFrozen(frozen *integer.Model) {
	m.frozen = frozen
	if m.logits {
		m.frozen = convert.WithoutSoftmax(frozen)
	}
}

// predictor returns what runs the model as it now is.
func (m *model) predictor() (*train.Predictor, error) {
	if m.layers == nil {
		return m.applyLogits(train.NewFrozenPredictor(m.frozen))
	}
	return m.applyLogits(train.NewPredictor(m.layers))
}

// applyLogits applies --logits to a new predictor, and names the file in its error.
func (m *model) applyLogits(p *train.Predictor, err error) (*train.Predictor, error) {
	if err != nil {
		return nil, fmt.Errorf("%s: %w", m.path, err)
	}
	if m.logits {
		p = p.WithoutSoftmax()
	}
	return p, nil
}

// needLayers refuses a model that came from an integer file.
func (m *model) needLayers(purpose string) error {
	if m.layers == nil {
		return fmt.Errorf("%s holds only integers: %s needs the Keras model that it was made from", m.path, purpose)
	}
	return nil
}
