// Package qat is a toolkit for quantization-aware training of Keras models. It
// fine-tunes a model at 1 to 8 bits, and exports integers that a device computes
// exactly. This package holds no code. It tells you which one to import.
//
// The usual program takes five steps:
//
//	model, err := keras.Load("model.keras")
//	set, err := data.Open("data.npz")
//	q, err := layers.Quantize(model, quantizers.Config{WeightBits: 4})
//	history, err := train.Fit(ctx, q, set, train.Options{Epochs: 5})
//	frozen, err := convert.Freeze(q)
//
// Then convert.Export writes the frozen model as TFLite, ONNX or C. The command
// [github.com/go-qat/qat/cmd/qat] does all this without a program.
//
// # Getting a model
//
// [github.com/go-qat/qat/keras] reads and writes Keras's files.
// [github.com/go-qat/qat/layers] builds a model in Go, and quantizes any model.
// [github.com/go-qat/qat/quantizers] has the settings for that, and the number
// formats. [github.com/go-qat/qat/recorders] holds the shifts and histograms that
// quantized layers record.
//
// # Training it
//
// [github.com/go-qat/qat/train] calibrates, trains and scores a model, on data
// from [github.com/go-qat/qat/train/data]. [github.com/go-qat/qat/train/losses]
// has the losses, and [github.com/go-qat/qat/train/mpi] joins several machines.
// [github.com/go-qat/qat/budget] chooses widths that fit a device's memory.
// [github.com/go-qat/qat/report] shows a model's costs and where its error arises.
//
// # Deploying it
//
// [github.com/go-qat/qat/convert] freezes a quantized model into integer layers,
// and writes and reads their files. [github.com/go-qat/qat/integer] runs a frozen
// model in Go.
//
// The manual is README.md and the pages in docs, and examples has whole programs.
package qat
