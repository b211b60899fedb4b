// Package budget chooses each layer's widths so that a model's C export fits a
// given flash and RAM:
//
//	limits := budget.Limits{Flash: 32 << 10, RAM: 16 << 10}
//	config, err := limits.Choose(ctx, model, quantizers.Config{}, set.Train)
//	q, err := layers.Quantize(model, config)
//
// It measures each layer's sensitivity, which is how far the outputs move when that
// layer alone is narrow, and spends the bytes on the most sensitive layers. Weights
// are narrowed to save flash, and activations to save RAM.
package budget
