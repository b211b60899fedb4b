package train

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
	"github.com/go-qat/qat/train/losses"
)

// An objective is one output with its labels and its loss.
type objective struct {
	output
	index  int // of the output, and of its target in the data
	labels labelForm
	// anomalies says that the target is the input, and each sample is labelled 1 if it is an anomaly.
	anomalies bool
	answers   answerKind
	origin    lossOrigin
	given     bool           // by the caller, as text
	chosen    layers.Loss    // as it was saved or given, or is inferred
	form      losses.Builtin // says how the loss takes its labels
	loss      losses.Loss    // of the scores
	weight    float32
	// onLogits says that the scores are what goes into the output's activation, and not the output.
	onLogits     bool
	entropy      bool // the loss is a plain cross entropy
	classWeights []float32

	rows
	targets
}

// A labelForm says where an objective's targets come from.
type labelForm int

const (
	absent      labelForm = iota
	dense                 // a target for each element of the output
	classNumber           // a class for each row
	firstInput            // the output may be meant to reproduce the input
	verbatim              // a shape that only the loss understands
)

// An answerKind says how an output is read.
type answerKind int

const (
	numbers  answerKind = iota
	oneClass            // the highest of each row
	yesOrNo             // for each element
	opaque              // only by its loss
)

// A lossOrigin says where a loss comes from. The surest come first.
type lossOrigin int

const (
	ownLoss     lossOrigin = iota // saved, or given where none or the same was saved
	otherLoss                     // given in place of the saved one, or written in Go
	evidentLoss                   // none was saved, and the labels are classes
	assumedLoss                   // none was saved, and the labels are numbers
	unknownLoss                   // the saved one is the user's code, so another stands in for it
)

// A request says how a caller wants outputs measured.
type request struct {
	loss         string
	custom       []losses.Loss
	smoothing    float64
	classWeights []float32
	// training puts every loss behind its output's activation.
	training bool
	// predictor runs the model. It is called only to see whether an output is logits or probabilities.
	predictor func() (*Predictor, error)
}

// probeSamples is how many labels are looked at to tell their form.
const probeSamples = 512

// newObjectives pairs outputs with the targets of a source that is matched to them.
func newObjectives(outputs []output, source data.Source, r request) ([]objective, error) {
	var given []layers.Loss
	if r.loss != "" {
		var err error
		if given, err = losses.Parse(r.loss); err != nil {
			return nil, err
		}
	}
	n := max(len(given), len(r.custom))
	if n > 1 && n != len(outputs) {
		return nil, fmt.Errorf("want one loss, or one for each of %d outputs, got %d", len(outputs), n)
	}
	inputs, targets := source.Fields()
	indices := spaced(source.Len(), min(probeSamples, max(1<<22/inputs[0].Size(), 8)))
	seen := data.Buffers(targets, len(indices))
	if err := source.Read(indices, data.Buffers(inputs, len(indices)), seen); err != nil {
		return nil, err
	}
	objectives := make([]objective, len(outputs))
	for i, out := range outputs {
		o := &objectives[i]
		*o = objective{output: out, index: i, chosen: out.saved}
		if given != nil {
			o.give(given[i%len(given)])
		}
		if len(r.custom) > 0 {
			o.loss, o.origin = r.custom[i%len(r.custom)], otherLoss
		}
		l := labelSample{input: inputs[0]}
		if len(targets) > 0 {
			l.field, l.values = &targets[i], seen[i]
		}
		if err := o.settle(l, r, source); err != nil {
			return nil, fmt.Errorf("output %q: %w", out.Name, err)
		}
	}
	if r.smoothing != 0 && !slices.ContainsFunc(objectives, func(o objective) bool {
		return o.form.Activation() != ""
	}) {
		return nil, fmt.Errorf("label smoothing needs a cross entropy, and the loss is %s",
			losses.Name(objectives[0].chosen))
	}
	return objectives, setClassWeights(objectives, r.classWeights)
}

// give replaces the saved loss by one that the caller gave. If that is only the saved loss's name,
// the saved settings stay.
func (o *objective) give(loss layers.Loss) {
	same := !o.saved.Custom && losses.Name(loss) == losses.Name(o.saved)
	if same && losses.Format(loss) == losses.Name(loss) && loss.Settings["from_logits"] == nil {
		return
	}
	if o.saved.Name != "" && losses.Format(loss) != losses.Format(o.saved) {
		o.origin = otherLoss
	}
	o.chosen, o.chosen.Settings = loss, maps.Collect(maps.All(loss.Settings))
	o.given = true
}

// settle completes the objective, given some of its labels.
func (o *objective) settle(l labelSample, r request, source data.Source) (err error) {
	custom := o.loss != nil
	switch {
	case custom:
		o.chosen, o.form = layers.Loss{Name: "custom", Custom: true}, losses.Builtin{Axis: -1, Coupled: true}
	case o.chosen.Name == "":
		o.origin = evidentLoss
	default:
		known, err := losses.New(o.chosen, o.Shape)
		if err != nil && o.given {
			return err
		} else if err != nil {
			o.origin = unknownLoss
		} else {
			o.form = *known
		}
	}
	if math.IsNaN(o.chosen.Share()) {
		return fmt.Errorf("want a number as the weight of a loss, got %#v", o.chosen.Weight)
	}
	o.weight = float32(o.chosen.Share())
	o.chooseAxis()
	if o.labels, err = l.form(o); err != nil {
		return err
	}
	o.anomalies = o.labels == firstInput && l.field != nil && l.field.Size() == 1 && l.binary()
	if o.origin >= evidentLoss {
		o.chosen = layers.Loss{Name: l.inferLoss(o)}
		if o.origin == evidentLoss && o.chosen.Name == "mse" {
			o.origin = assumedLoss
		}
	}
	o.targetShape = o.shape
	if o.labels == verbatim {
		o.targetShape = l.field.Shape
	}
	if !custom {
		if err := o.makeLoss(r, source); err != nil {
			return err
		}
	}
	o.onLogits = o.activation != "" && (r.training || o.cut || o.form.Activation() == o.activation && !o.form.FromLogits)
	if o.onLogits {
		o.loss = losses.Behind(o.activation, o.loss)
	}
	o.answers = l.answers(o)
	name := losses.Name(o.chosen)
	o.entropy = name == "crossentropy" && o.probabilities() == "softmax" ||
		name == "binary_crossentropy" && o.probabilities() == "sigmoid"
	return l.check(o)
}

// chooseAxis finds the axis of the classes. A saved loss says where they are.
func (o *objective) chooseAxis() {
	axis := len(o.Shape) - 1
	_, stated := o.chosen.Settings["axis"]
	switch {
	case o.form.Axis != 0 && (stated || !o.given || o.chosen.Custom):
		axis = (o.form.Axis+len(o.Shape)+1)%(len(o.Shape)+1) - 1
	case o.ChannelsFirst && !stated && o.form.Task != losses.Transcript:
		axis = 0
	}
	o.rows = newRows(o.Shape, axis)
	// Logits are of no use if they lie along another axis.
	if o.turned && axis != 0 || !o.turned && o.activation == "softmax" && o.inner > 1 {
		o.activation, o.turned = "", false
	}
}

// makeLoss makes the chosen loss, one of Keras's.
func (o *objective) makeLoss(r request, source data.Source) error {
	if losses.Name(o.chosen) == "crossentropy" && o.width == 1 {
		o.chosen.Name, o.chosen.Settings = "binary_crossentropy", nil
	}
	loss, err := losses.New(o.chosen, o.Shape)
	if err != nil {
		return err
	}
	if r.smoothing != 0 && loss.Activation() != "" {
		o.chosen.LabelSmoothing = r.smoothing
	}
	// Only a saved loss says whether the output is logits.
	open := (o.given || o.carried || o.origin >= evidentLoss) && o.chosen.Settings["from_logits"] == nil
	if open && loss.Activation() != "" && o.activation == "" && o.labels != absent {
		bounded, err := o.looksLikeProbabilities(loss.Activation(), r, source)
		if err != nil {
			return err
		}
		o.chosen.FromLogits = !bounded
	}
	if loss, err = losses.New(o.chosen, o.Shape); err == nil {
		o.form, o.loss = *loss, loss
	}
	return err
}

// looksLikeProbabilities reports whether an output without an activation of its own, such as the mean
// of two sigmoids, stays from 0 to 1, and for a softmax adds up to 1.
func (o *objective) looksLikeProbabilities(activation string, r request, source data.Source) (bool, error) {
	if o.linear {
		return false, nil
	}
	p, err := r.predictor()
	if err != nil {
		return false, err
	}
	b := newBatch(source, p.x, p.size)
	if err := b.read(spaced(source.Len(), p.size), nil, 0); err != nil {
		return false, err
	}
	results, err := p.run(len(b.indices))
	if err != nil {
		return false, err
	}
	const slack = 0.05 // for rounding
	for row := range slices.Chunk(o.channelsLast(nil, results[o.index][:len(b.indices)*o.Size()]), o.width) {
		sum := float32(0)
		for _, v := range row {
			sum += v
		}
		if slices.Min(row) < -slack || slices.Max(row) > 1+slack {
			return false, nil
		}
		if activation == "softmax" && max(sum-1, 1-sum) > slack+float32(o.width)/256 {
			return false, nil
		}
	}
	return true, nil
}

// forKeras returns the loss as Keras would need it, for these labels and this output.
func (o *objective) forKeras() layers.Loss {
	loss := o.chosen
	if loss.Custom {
		return loss
	}
	loss.Settings, loss.FromLogits = maps.Collect(maps.All(loss.Settings)), o.form.FromLogits
	delete(loss.Settings, "from_logits")
	if o.form.Activation() == "softmax" && o.inner > 1 && loss.Settings["axis"] == nil {
		loss.Settings["axis"] = 1.0
	}
	loss.Name = losses.KerasName(loss, o.labels == classNumber)
	return loss
}

// probabilities returns the activation that makes probabilities of the scores: "softmax", "sigmoid" or "".
func (o *objective) probabilities() string {
	switch {
	case o.onLogits:
		return o.activation
	case o.form.FromLogits && o.activation == "":
		return o.form.Activation()
	}
	return ""
}

// threshold is the output above which an answer is yes.
func (o *objective) threshold() float32 {
	if o.cut || o.activation == "" && (o.form.FromLogits || o.form.Task == losses.Margins) {
		return 0
	}
	return 0.5
}
