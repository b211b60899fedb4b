package keras

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/quantizeml"
	"github.com/go-qat/qat/internal/hdf5"
	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
)

// Options are the settings of [Load].
type Options struct {
	// Weights is a file whose weights replace the model's. For NAME.json the
	// default is NAME_weights.h5, NAME.weights.h5 or NAME.h5.
	Weights string
	// InputShapes has the shape of one sample for each input, or nil for one that
	// the file gives in full.
	InputShapes [][]int
	// ResetStates loads a stateful recurrent layer as one that starts each sample
	// from zeros, as Keras does after reset_states. Without it, it keeps its state.
	ResetStates bool
	// Substitutes gives, by the name or the class of a layer in the file, a layer to
	// read in its place and with its weights. Each is JSON as Keras writes it, such as
	// {"class_name": "Rescaling", "config": {"scale": 0.5}}, or a list of such layers
	// to apply in turn. One without a config takes that of the layer that it replaces.
	Substitutes map[string]json.RawMessage
}

// A ShapeError says that a model's inputs have sizes that only
// [Options.InputShapes] can give. It wraps [layers.ErrUnknownShape].
type ShapeError struct {
	// Names and Shapes describe every input. An unknown size is 0, and a shape of
	// unknown rank is nil.
	Names  []string
	Shapes [][]int

	cause error
}

func (e *ShapeError) Error() string { return e.cause.Error() + ": give the input shape" }
func (e *ShapeError) Unwrap() error { return e.cause }

// contents is what a file holds. All but one part may be missing.
type contents struct {
	config       []byte
	version      string // of the Keras that wrote it
	ours         bool   // this package wrote it
	training     []byte // the loss and the optimizer, if they are not in config
	iterations   int    // of the optimizer
	weights      *hdf5.Group
	assets       map[string][]byte // by their paths below the archive's folder of them
	quantization []byte
	history      []byte
	origin       []byte             // the file of QuantizeML that the model comes from
	widths       *quantizers.Config // of the origin, if that is this very file
}

// Load reads a model. It tells the format by the file's content.
func Load(path string, options ...Options) (*layers.Model, error) {
	if len(options) > 1 {
		return nil, fmt.Errorf("want at most one Options, got %d", len(options))
	}
	o := append(options, Options{})[0]
	c, err := open(path)
	if err != nil {
		return nil, err
	}
	if c.config == nil {
		return nil, fmt.Errorf("%s holds only weights: load the model's .json file, with this as its weights", path)
	}
	if c.weights == nil && o.Weights == "" {
		if o.Weights, err = FindWeights(path); err != nil {
			return nil, err
		}
	}
	if o.Weights != "" {
		if c.widths != nil {
			return nil, fmt.Errorf("%s is from QuantizeML, and takes no other weights", path)
		}
		if c.weights, err = openWeights(o.Weights); err != nil {
			return nil, err
		}
		path += " with " + o.Weights
	}
	m, err := c.model(o)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

// FindWeights returns the file that [Load] reads beside a config without weights.
func FindWeights(path string) (string, error) {
	stem := strings.TrimSuffix(path, filepath.Ext(path))
	beside := []string{stem + "_weights.h5", stem + ".weights.h5", stem + ".h5"}
	i := slices.IndexFunc(beside, func(path string) bool { _, err := os.Stat(path); return err == nil })
	if i < 0 {
		return "", fmt.Errorf("%s holds no weights, and none of %s exists: name the weights file",
			path, strings.Join(beside, ", "))
	}
	return beside[i], nil
}

// LoadWeights sets a model's weights from a .weights.h5, .h5 or .keras file. As
// in Keras, layers are matched by their order. On an error it changes nothing.
func LoadWeights(m *layers.Model, path string) error {
	root, err := openWeights(path)
	if err != nil {
		return err
	}
	f := standIns(nil).layout()
	if isOfFirstRelease(root) {
		f = configLayout(nil)
	}
	if err := setWeights(m.Network(), root, f, false); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func openWeights(path string) (*hdf5.Group, error) {
	c, err := open(path)
	if err != nil {
		return nil, err
	}
	if c.weights == nil {
		return nil, fmt.Errorf("%s holds no weights", path)
	}
	return c.weights, nil
}

func open(path string) (*contents, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, such as a SavedModel. "+exportAdvice+exportFolder, path, path)
	} else if err == nil && info.Size() > maxFile {
		return nil, fmt.Errorf("%s has %d bytes, past the limit of %d", path, info.Size(), int64(maxFile))
	}
	const copies = 3 // the file, its arrays, and the weights that are made of them
	data, err := memory.ReadFile(path, copies)
	if err != nil {
		return nil, err
	}
	c, err := parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parse(data []byte) (*contents, error) {
	text := bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff")))
	switch {
	case bytes.HasPrefix(data, []byte("PK")):
		return parseArchive(data)
	case bytes.HasPrefix(data, []byte(hdf5.Signature)):
		return parseH5(data)
	case bytes.HasPrefix(text, []byte("{")):
		return &contents{config: text}, kerasfile.CheckJSON(text, len(data))
	case bytes.HasPrefix(text, []byte(`"{`)): // json.dump(model.to_json(), file)
		var inner string
		err := json.Unmarshal(text, &inner)
		return &contents{config: []byte(inner)}, errors.Join(err, kerasfile.CheckJSON([]byte(inner), len(data)))
	case bytes.HasPrefix(data, []byte("version https://git-lfs")):
		return nil, errors.New(`this is a Git LFS pointer, not the model: run "git lfs pull"`)
	case len(data) == 0:
		return nil, errors.New("the file is empty")
	}
	return nil, fmt.Errorf("want a .keras, .h5 or .json file of Keras, got one that starts with %q",
		data[:min(len(data), 12)])
}

func (c *contents) model(o Options) (*layers.Model, error) {
	root, err := kerasfile.ParseJSON(c.config)
	if err != nil {
		return nil, fmt.Errorf("the model's config: %w", err)
	}
	d := newDecoder(c, root)
	d.resetStates = o.ResetStates
	if err := d.setSubstitutes(o.Substitutes); err != nil {
		return nil, err
	}
	network, err := d.model(root)
	if err != nil {
		return nil, err
	}
	if err := configLayout(d.classes).setVocabularies(network, c.assets); err != nil {
		return nil, err
	}
	if err := setInputShapes(network, o.InputShapes); err != nil {
		return nil, err
	}
	// The slack lets a config that is merely at odds with its weights be built, so
	// that the error can name the weight.
	m, err := layers.Build(network, layers.BuildOptions{Loading: countElements(c.weights) + 1<<24})
	if errors.Is(err, layers.ErrUnknownShape) {
		unknown := &ShapeError{cause: err}
		for _, input := range network.Inputs {
			unknown.Names, unknown.Shapes = append(unknown.Names, input.Name), append(unknown.Shapes, input.Shape)
		}
		return nil, unknown
	}
	if err != nil {
		return nil, err
	}
	if err := setWeights(network, c.weights, configLayout(d.classes), true); err != nil {
		return nil, err
	}
	for _, r := range d.roundings {
		if err := r.apply(); err != nil {
			return nil, err
		}
	}
	m.Compiled = d.compiled(c, root, m)
	if m.InputScaling, err = decodeScaling(root); err != nil {
		return nil, err
	}
	if m.Classes, err = decodeClasses(root); err != nil {
		return nil, err
	}
	switch {
	case c.widths != nil:
		m, err = layers.Quantize(m, *c.widths)
	case c.quantization != nil:
		m, err = decodeQuantization(m, c.quantization)
	}
	if err != nil {
		return nil, err
	}
	if c.origin != nil && m.Quantization() != nil {
		quantizeml.SetOrigin(m, c.origin)
	}
	if c.ours && len(c.history) > 0 {
		if err := json.Unmarshal(c.history, &m.History); err != nil {
			return nil, fmt.Errorf("%s: %w", historyMember, err)
		}
	}
	return m, nil
}

func setInputShapes(n *layers.Network, shapes [][]int) error {
	if shapes != nil && len(shapes) != len(n.Inputs) {
		return fmt.Errorf("want %d input shapes, got %d", len(n.Inputs), len(shapes))
	}
	for i, shape := range shapes {
		input := n.Inputs[i]
		if shape == nil {
			continue
		}
		agree := func(saved, given int) bool { return saved == 0 || saved == given }
		if input.Shape != nil && !slices.EqualFunc(input.Shape, shape, agree) {
			return fmt.Errorf("input %q: want shape %v, in which 0 is any size, got %v", input.Name, input.Shape, shape)
		}
		input.Shape = slices.Clone(shape)
	}
	return nil
}

func sortedKeys[K cmp.Ordered, T any](m map[K]T) []K { return slices.Sorted(maps.Keys(m)) }
