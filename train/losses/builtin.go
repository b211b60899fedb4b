package losses

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
)

// A Task is what a loss takes its targets to be.
type Task int

// The targets of the last two tasks have a shape of their own.
const (
	Values     Task = iota // any real numbers
	Classes                // the chance of each class of a row
	Flags                  // for each output, the chance of a yes
	Margins                // for each output, 1 for a yes and 0 or −1 for a no
	Transcript             // the classes that a sequence spells
	Identity               // a number that samples of one kind share
)

// A Builtin is one of Keras's losses. It is not safe for concurrent use.
//
// Measure takes dense targets, with the classes on the last axis. The fields say how
// the caller is to bring labels into that form, and to reduce a batch's sum.
type Builtin struct {
	Loss
	Task       Task
	FromLogits bool
	// Axis has the classes, as Keras counts axes. It is 0 if the loss takes each output by itself.
	Axis int
	// IgnoreClass, if not nil, is a label whose rows count for nothing.
	IgnoreClass *int
	// Reduction is "mean", "sum" or "mean_with_sample_weight".
	Reduction string
	// Terms is the number of a sample's losses that "sum" adds up.
	Terms int
	// Coupled says that a sample's loss depends on the others in its batch.
	Coupled bool

	activation string // that turns logits into what the loss reads
	fused      Loss   // of those logits, if there is a more accurate form
}

// makers holds Keras's losses by the names of their functions, without any "sparse_".
var makers = map[string]func(s *settings) Builtin{
	"mean_squared_error": func(*settings) Builtin {
		return Builtin{Loss: newRowLoss(squaredError, true, 0)}
	},
	"mean_absolute_error":            func(*settings) Builtin { return byElement(Values, absoluteError) },
	"mean_absolute_percentage_error": func(*settings) Builtin { return byElement(Values, percentageError) },
	"mean_squared_logarithmic_error": func(*settings) Builtin { return byElement(Values, logarithmicError) },
	"log_cosh":                       func(*settings) Builtin { return byElement(Values, logCosh) },
	"poisson":                        func(*settings) Builtin { return byElement(Values, poisson) },
	"huber": func(s *settings) Builtin {
		return byElement(Values, huber(s.positive("delta", 1)))
	},
	"hinge":             func(*settings) Builtin { return byElement(Margins, hinge) },
	"squared_hinge":     func(*settings) Builtin { return byElement(Margins, squaredHinge) },
	"categorical_hinge": func(*settings) Builtin { return byRow(Classes, categoricalHinge, -1) },
	"kl_divergence":     func(*settings) Builtin { return byRow(Classes, klDivergence, -1) },
	"cosine_similarity": func(s *settings) Builtin { return byRow(Values, cosineSimilarity, s.axis()) },
	"categorical_generalized_cross_entropy": func(s *settings) Builtin {
		return byRow(Classes, generalizedCrossEntropy(s.positive("q", 0.5)), -1)
	},
	"categorical_crossentropy": func(s *settings) Builtin {
		b := categorical(s, categoricalFocal([]float64{1}, 0))
		b.fused = newRowLoss(softmaxCrossEntropy, false, s.smoothing)
		return b
	},
	"categorical_focal_crossentropy": func(s *settings) Builtin {
		return categorical(s, categoricalFocal(s.perClass("alpha", 0.25), s.number("gamma", 2)))
	},
	"binary_crossentropy": func(s *settings) Builtin {
		b := binary(s, binaryFocal(1, 1, 0))
		b.fused = newRowLoss(elementFunc(sigmoidCrossEntropy).row, true, s.smoothing)
		return b
	},
	"binary_focal_crossentropy": func(s *settings) Builtin {
		alpha, gamma := s.number("alpha", 0.25), s.number("gamma", 2)
		if s.flag("apply_class_balancing", false) {
			return binary(s, binaryFocal(1-alpha, alpha, gamma))
		}
		return binary(s, binaryFocal(1, 1, gamma))
	},
	"dice": func(s *settings) Builtin { return overlapping(overlap{0.5, 0.5, epsilon / 2, s.axes()}) },
	"tversky": func(s *settings) Builtin {
		return overlapping(overlap{s.number("alpha", 0.5), s.number("beta", 0.5), epsilon, s.axes()})
	},
	"ctc": func(*settings) Builtin { return Builtin{Loss: ctc{}, Task: Transcript, Axis: -1} },
	"circle": func(s *settings) Builtin {
		loss := circle{s.positive("gamma", 80), s.number("margin", 0.4), !s.flag("remove_diagonal", true)}
		return Builtin{Loss: loss, Task: Identity, Axis: -1, Coupled: true}
	},
}

func byElement(task Task, f elementFunc) Builtin {
	return Builtin{Loss: newRowLoss(f.row, true, 0), Task: task}
}

func byRow(task Task, f rowFunc, axis int) Builtin {
	return Builtin{Loss: newRowLoss(f, false, 0), Task: task, Axis: axis}
}

func categorical(s *settings, f rowFunc) Builtin {
	b := Builtin{Loss: newRowLoss(f, false, s.smoothing), Task: Classes, Axis: s.axis(), activation: "softmax"}
	if s.values["ignore_class"] != nil {
		b.IgnoreClass = new(s.integer("ignore_class", 0))
	}
	return b
}

func binary(s *settings, f elementFunc) Builtin {
	s.axis() // the mean of all is the same
	return Builtin{Loss: newRowLoss(f.row, true, s.smoothing), Task: Flags, activation: "sigmoid"}
}

func overlapping(o overlap) Builtin {
	return Builtin{Loss: o, Task: Flags, Coupled: o.axes == nil || slices.Contains(o.axes, 0)}
}

// New returns the loss that Keras has under that name and with those settings, for
// an output of the given shape. A nil shape stands for any. The loss's Weight is left to the caller.
func New(saved layers.Loss, shape []int) (*Builtin, error) {
	name := canonical(saved.Name)
	if saved.Custom || name == "" {
		return nil, fmt.Errorf("unknown loss %q: want %s", saved.Name, strings.Join(Names(), ", "))
	}
	s := &settings{values: maps.Collect(maps.All(saved.Settings)), smoothing: saved.LabelSmoothing, shape: shape}
	b := makers[name](s)
	b.FromLogits = s.flag("from_logits", saved.FromLogits)
	b.Reduction = s.reduction()
	if shape != nil && s.err == nil {
		b.countTerms(shape)
	}
	switch {
	case !(s.smoothing >= 0 && s.smoothing <= 1):
		s.failf("want a label smoothing from 0 to 1, got %v", s.smoothing)
	case b.activation == "" && (s.smoothing != 0 || b.FromLogits):
		s.failf("it takes neither logits nor label smoothing")
	case len(s.values) > 0:
		s.failf("it has no setting %q", slices.Min(slices.Collect(maps.Keys(s.values))))
	case b.FromLogits:
		b.Loss = cmp.Or(b.fused, Behind(b.activation, b.Loss))
	}
	if s.err != nil {
		return nil, fmt.Errorf("loss %s: %w", name, s.err)
	}
	return &b, nil
}

func (b *Builtin) countTerms(shape []int) {
	switch l := b.Loss.(type) {
	case *rowLoss:
		rank := len(shape) + 1
		b.Terms = shapes.Size(shape) / shape[(cmp.Or(b.Axis, -1)+rank)%rank-1]
	case overlap:
		b.Terms = shapes.Size(l.reduce(append([]int{1}, shape...)))
		if l.axes == nil {
			b.Reduction = "mean" // of one term for the whole batch
		}
	default:
		b.Terms = 1
	}
}

// Activation returns "softmax" or "sigmoid" if the loss reads the result of one, or with
// FromLogits applies it, and otherwise "".
func (b *Builtin) Activation() string { return b.activation }
