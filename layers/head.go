package layers

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/naming"
)

// A Head is a new classifier for the features of a trained model: a [Dense] layer with a softmax.
type Head struct {
	Classes int
	// After names the layer whose result is the features. By default they are what the model's
	// own head reads: its last dense layer or convolution, if only a softmax, a sigmoid, a batch norm,
	// scaling, global pooling, dropout or reshaping follows that. A model without such a head is kept whole.
	After string
	// EachPosition gives each position of the features a class, as for masks. Otherwise they are averaged.
	EachPosition bool
	// Seed determines the initial weights.
	Seed uint64
}

// WithHead returns a copy of a float model that ends in a new head, which is not frozen.
// Like [Model.Cut], it drops the loss, the optimizer and the history.
func (m *Model) WithHead(h Head) (*Model, error) {
	if h.Classes < 2 {
		return nil, fmt.Errorf("want a head for 2 classes or more, got %d", h.Classes)
	}
	clone, err := m.editable()
	if err != nil {
		return nil, err
	}
	features, err := clone.features(h.After)
	if err != nil {
		return nil, err
	}
	if err := clone.endAt(features); err != nil {
		return nil, err
	}
	options := BuildOptions{Seed: h.Seed, Notes: m.built.options.Notes}
	n := clone.network
	n.handDownFrozen()
	body, err := Build(n, options)
	if err != nil {
		return nil, err
	}
	x, shape := n.Outputs[0], body.OutputShapes()[0]
	switch {
	case h.EachPosition && len(shape) == 1:
		return nil, fmt.Errorf("want features with positions, got shape %s; cut the model at an earlier layer",
			shapeText(shape))
	case h.EachPosition || len(shape) == 1:
	case len(shape) == 2:
		x = Call(body.newlyNamed("head_pool", &GlobalAveragePooling1D{}), x)
	case len(shape) == 3:
		x = Call(body.newlyNamed("head_pool", &GlobalAveragePooling2D{}), x)
	default:
		x = Call(body.newlyNamed("head_pool", &GlobalAveragePooling3D{}), x)
	}
	n.Outputs[0] = Call(body.newlyNamed("head", &Dense{Units: h.Classes, Activation: "softmax"}), x)
	return Build(n, options)
}

// newlyNamed gives l a name that no layer of m has.
func (m *Model) newlyNamed(stem string, l Layer) Layer {
	i := 0
	for m.built.taken[naming.Numbered(stem, i)] {
		i++
	}
	return Named(naming.Numbered(stem, i), l)
}

// features returns the tensor that a new head reads, as [Head.After] describes.
func (m *Model) features(after string) (Tensor, error) {
	if after != "" {
		return m.resultOf(after)
	}
	if len(m.network.Outputs) > 1 {
		return nil, fmt.Errorf("the model has %d outputs, so name the layer to cut at; %s",
			len(m.network.Outputs), m.layerHint())
	}
	chain, _ := lastChain(m.network.Outputs[0])
	scores := false
	for i, t := range chain[:len(chain)-1] {
		class, activation := Class(layerOf(t)), Config(layerOf(t))["activation"]
		ending := slices.Contains([]any{"softmax", "log_softmax", "sigmoid"}, activation) || class == "Softmax"
		scores = scores || ending
		if !ending && activation != nil && activation != "linear" {
			break
		}
		if slices.Contains([]string{"Dense", "Conv1D", "Conv2D", "Conv3D"}, class) {
			return chain[i+1], nil
		}
		if !slices.Contains(headEndings, class) && !strings.HasPrefix(class, "Global") {
			break
		}
	}
	if scores {
		return nil, fmt.Errorf("cannot tell where the model's head begins, so name the layer to cut at; %s",
			m.layerHint())
	}
	// An imported model may end by putting its channels first.
	if _, ok := layerOf(chain[0]).(*Permute); ok {
		return chain[1], nil
	}
	return chain[0], nil
}

// headEndings are the classes that may follow a head's weights, beside the global pools.
var headEndings = strings.Fields("Activation Softmax BatchNormalization Dropout Flatten Reshape Permute Identity " +
	"Rescaling ops.Softmax ops.Sigmoid ops.Reshape ops.Squeeze ops.Mean")

// lastChain returns t and the tensors before it, through nested networks, as far back as each is
// computed from one other. It reports whether that leads to an input, which is then the last.
func lastChain(t Tensor) (chain []Tensor, whole bool) {
	for {
		node, index := t.Source()
		inner, nested := node.Layer.(*Network)
		switch {
		case len(node.Inputs) != 1:
			return append(chain, t), len(node.Inputs) == 0
		case nested:
			within, whole := lastChain(inner.Outputs[index])
			if !whole {
				return append(chain, within...), false
			}
			chain = append(chain, within[:len(within)-1]...)
		default:
			chain = append(chain, t)
		}
		t = node.Inputs[0]
	}
}
