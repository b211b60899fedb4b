package nettest

import (
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// A RawCase is a model with a scaling, a sensor's type, and the op that folding the two must begin with.
type RawCase struct {
	Model         *integer.Model
	Type, FirstOp string
}

// RawCases returns one for each way to fold a scaling. Each model only transposes its input,
// so that its output shows every code.
func RawCases() []RawCase {
	type list = []float32
	model := func(name string, t integer.Type, scale float32, zero int32, s quantizers.InputScaling) *integer.Model {
		x := &integer.Tensor{Name: "x", Shape: []int{2, 1, 3}, Type: t, Format: quantizers.Format{Scale: scale, Zero: zero}}
		x.Min, x.Max = t.Limits()
		m := &integer.Model{Name: name, Target: "portable", Inputs: []*integer.Tensor{x}, InputScaling: s}
		b := integer.Builder{Model: m}
		b.Output("y", b.Add("turn", &integer.Transpose{Order: []int{2, 1, 0}}, x.Like([]int{3, 1, 2}), x))
		return m
	}
	unit := quantizers.InputScaling{Scales: list{1.0 / 255}}
	centred := quantizers.InputScaling{Scales: list{1 / 127.5}, Offsets: list{-1}}
	imageNet := quantizers.InputScaling{
		Scales: list{1 / 58.395, 1 / 57.12, 1 / 57.375}, Offsets: list{-2.118, -2.036, -1.804},
	}
	planes := quantizers.InputScaling{Scales: list{0.01, 0.02}, Offsets: list{-1}, ChannelsFirst: true}
	counts := quantizers.InputScaling{Scales: list{1.0 / 4096}}
	converter := quantizers.InputScaling{Scales: list{1.0 / 2048}, Offsets: list{-1}}
	return []RawCase{
		{model("unit", integer.Int8, 1.0/255, -128, unit), "uint8", "Reshape"},
		{model("centred", integer.Int8, 2.0/255, -1, centred), "uint8", "Table"},
		{model("imagenet", integer.Int8, 0.0187, -14, imageNet), "uint8", "Take"},
		{model("planes", integer.Int8, 0.02, -78, planes), "uint8", "Take"},
		{model("widened", integer.Int16, 1.0/32767, 0, unit), "uint8", "Table"},
		{model("signed", integer.Int8, 0.003, 5, unit), "int8", "Table"},
		{model("counts", integer.Int16, 1.0/4096, 0, counts), "int16", "Reshape"},
		{model("accelerometer", integer.Int8, 0.0153, 3, counts), "int16", "Table"},
		{model("fine", integer.Int16, 3.1e-5, 0, converter), "int16", "Table"},
		{model("converter", integer.Int8, 0.0071, -9, converter), "int16", "Table"},
	}
}
