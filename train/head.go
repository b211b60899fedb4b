package train

import (
	"context"
	"errors"
	"math"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/train/data"
)

const (
	// A head is fitted to at most headElements features, in headSteps steps of at least headRows rows of them.
	headElements        = 1 << 25
	headSteps, headRows = 1000, 64
	// headRate, divided by the root of the number of features, is the learning rate.
	headRate = 0.2
)

// FitHead fits the last layer of a float model, as [layers.Model.WithHead] leaves it, to the features
// of the training split. The other layers run only once, so this costs less than an epoch, and spares
// them the gradients of a random head. It keeps clear of the samples that [Fit] would hold out with the
// same options, and takes their loss, weights and seed.
func FitHead(ctx context.Context, m *layers.Model, set *data.Set, o Options) error {
	n := m.Network()
	node, _ := n.Outputs[0].Source()
	head, ok := node.Layer.(*layers.Dense)
	if !ok || head.NoBias || len(n.Outputs) > 1 || m.Quantization() != nil {
		return errors.New("want a float model that ends in one dense layer with a bias")
	}
	if m.Stateful() {
		return ErrStateful
	}
	body, err := layers.Functional(n.Inputs, node.Inputs...)
	if err != nil {
		return err
	}
	r := &run{trainer: trainer{model: m}}
	if err := r.split(set, o); err != nil {
		return err
	}
	if r.validation == nil {
		r.samples, _ = holdOut(r.source.Len())
	}
	shape := body.OutputShapes()[0]
	size, width := data.Field{Shape: shape}.Size(), shape[len(shape)-1]
	samples := data.Subset(r.source, r.samples[:min(len(r.samples), max(1, headElements/size))])
	features, labels, err := readFeatures(ctx, body, samples)
	if err != nil {
		return err
	}
	mean, deviation := standardize(features, width)
	source, err := inMemory(features, labels, shape, samples)
	if err != nil {
		return err
	}

	// The penalty is that of a unit normal prior on each weight.
	rows := len(features) / width
	fitted := &layers.Dense{
		Units: head.Units, Activation: head.Activation,
		KernelInitializer: layers.Initializer{Class: "Zeros"},
		KernelRegularizer: layers.Regularizer{L2: 0.5 / float64(rows)},
	}
	alone, err := layers.Sequential(layers.Input(shape...), fitted)
	if err != nil {
		return err
	}
	batchSize := min(max(1, headRows*width/size), source.Len())
	_, err = Fit(ctx, alone, &data.Set{Train: source}, Options{
		Epochs: max(1, headSteps*batchSize/source.Len()), BatchSize: batchSize,
		LearningRate: headRate / math.Sqrt(float64(width)), Seed: o.Seed,
		Loss: o.Loss, Losses: o.Losses, LabelSmoothing: o.LabelSmoothing, ClassWeights: o.ClassWeights,
	})
	if err != nil {
		return err
	}

	// ((x − mean) / deviation) W + b = x (W / deviation) + (b − mean W / deviation)
	kernel, bias := fitted.Variables()[0].Values(), fitted.Variables()[1].Values()
	for i := range kernel {
		kernel[i] /= deviation
		bias[i%head.Units] -= mean[i/head.Units] * kernel[i]
	}
	return errors.Join(head.Variables()[0].SetValues(kernel), head.Variables()[1].SetValues(bias))
}

// readFeatures returns a model's output for each sample of a matched source, and the sample's labels.
func readFeatures(ctx context.Context, m *layers.Model, source data.Source) (features, labels []float32, err error) {
	_, targets := source.Fields()
	if len(targets) == 0 {
		return nil, nil, ErrNoLabels
	}
	p, err := NewFloatPredictor(m)
	if err != nil {
		return nil, nil, err
	}
	advance := tracker(ctx, "computing features", source.Len())
	err = p.each(ctx, source, nil, func(b *batch, results [][]float32) error {
		features = append(features, rowsOf(results, fieldsOf(p.outputs), 0, len(b.indices))[0]...)
		labels = append(labels, rowsOf(b.y, b.targets, 0, len(b.indices))[0]...)
		advance(len(b.indices))
		return nil
	})
	return features, labels, err
}

// standardize centres each of the columns, and divides all by one deviation. A deviation for each
// would give weight to features that are too faint to survive quantizing.
func standardize(values []float32, columns int) (mean []float32, deviation float32) {
	sums, squares := make([]float64, columns), 0.0
	for i, v := range values {
		sums[i%columns] += float64(v)
	}
	for _, sum := range sums {
		mean = append(mean, float32(sum/float64(len(values)/columns)))
	}
	for i := range values {
		values[i] -= mean[i%columns]
		squares += float64(values[i]) * float64(values[i])
	}
	if squares == 0 {
		return mean, 1
	}
	deviation = float32(math.Sqrt(squares / float64(len(values))))
	for i := range values {
		values[i] /= deviation
	}
	return mean, deviation
}

// inMemory returns a source of inputs of that shape, with labels and weights like those of another.
func inMemory(inputs, labels []float32, shape []int, like data.Source) (data.Source, error) {
	_, targets := like.Fields()
	batchOf := func(values []float32, shape []int) []tensor.Tensor {
		return tensors([][]float32{values}, []data.Field{{Shape: shape}}, like.Len())
	}
	source, err := data.FromTensors(batchOf(inputs, shape), batchOf(labels, targets[0].Shape))
	weights := data.Weights(like)
	if err != nil || weights == nil {
		return source, err
	}
	return data.Weighted(source, weights)
}
