package integer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/quantizers"
)

// sensors has the input that holds each type of a sensor's values.
var sensors = map[string]Tensor{
	"uint8": {Type: Int8, Unsigned: true, Format: quantizers.Format{Scale: 1, Zero: -128, Min: -128, Max: 127}},
	"int8":  {Type: Int8, Format: quantizers.Format{Scale: 1, Min: -128, Max: 127}},
	"int16": {Type: Int16, Format: quantizers.Format{Scale: 1, Min: -32768, Max: 32767}},
}

// RawTypes returns the types that [Model.WithRawInputs] knows.
func RawTypes() []string { return []string{"uint8", "int8", "int16"} }

// WithRawInputs returns a model that takes a sensor's own integers, of one of [RawTypes]. It gives
// exactly the outputs that m gives for those values once they are scaled by its InputScaling.
//
// Where the sensor's values are the inputs' codes already, the result keeps that scaling.
// Otherwise it begins with a table for each channel, and has no scaling left.
func (m *Model) WithRawInputs(rawType string) (*Model, error) {
	sensor, ok := sensors[rawType]
	if !ok {
		return nil, fmt.Errorf("want raw inputs of %s, got %q", strings.Join(RawTypes(), ", "), rawType)
	}
	if err := m.Validate(); err != nil {
		return nil, err
	}
	var inputs []rawInput
	for _, t := range m.Inputs {
		in, err := newRawInput(m, t, sensor)
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", t.Name, err)
		}
		inputs = append(inputs, in)
	}
	folded := *m
	folded.Inputs, folded.Layers = nil, nil
	tabulated := slices.ContainsFunc(inputs, func(in rawInput) bool { return !in.direct })
	if tabulated {
		folded.InputScaling = quantizers.InputScaling{SampleRate: m.InputScaling.SampleRate}
	}
	b := Builder{Model: &folded}
	for _, in := range inputs {
		raw := sensor
		raw.Name, raw.Shape = in.Name, in.Shape
		folded.Inputs = append(folded.Inputs, &raw)
		if tabulated {
			in.lookUp(b, &raw)
			continue
		}
		raw.Format = in.Format
		b.Add(in.Name+"/raw", &Reshape{}, in.Tensor, &raw)
	}
	folded.Layers = append(folded.Layers, m.Layers...)
	return &folded, folded.Validate()
}

// A rawInput is an input, and the ways to make its codes from a sensor's.
type rawInput struct {
	*Tensor
	axis   int      // of the channels
	tables []*Table // one for each channel, or one for all
	direct bool     // the sensor's codes are the input's
}

func newRawInput(m *Model, t *Tensor, sensor Tensor) (rawInput, error) {
	in, scaling := rawInput{Tensor: t, axis: len(t.Shape) - 1}, m.InputScaling
	if scaling.ChannelsFirst {
		in.axis = 0
	}
	channels := scaling.Channels()
	switch {
	case t.Type == Int32:
		return in, errors.New("want a sensor's values, got indices")
	case t.Scales != nil:
		return in, fmt.Errorf("want codes of one scale, got %d scales", len(t.Scales))
	case channels > 1 && channels != t.Shape[in.axis]:
		return in, fmt.Errorf("want a scaling for its %d channels, got one for %d", t.Shape[in.axis], channels)
	}
	rules := quantizers.RulesOf(m.Target)
	for c := range channels {
		table := NewTable("", sensor.Type, func(code int32) int32 {
			return rules.Input(t.Format, scaling.Apply(c, sensor.Dequantize(code)))
		})
		if err := in.expectSpread(table); err != nil {
			return in, err
		}
		in.tables = append(in.tables, table)
	}
	if !slices.ContainsFunc(in.tables, func(t *Table) bool { return !slices.Equal(t.Codes, in.tables[0].Codes) }) {
		in.tables = in.tables[:1]
		same := NewTable("", sensor.Type, func(code int32) int32 { return code })
		in.direct = sensor.Type == t.Type && slices.Equal(same.Codes, in.tables[0].Codes)
	}
	return in, nil
}

// expectSpread refuses a table that reaches hardly any of the input's codes. That is the sign of
// a model whose data was scaled beforehand, so that its scaling is unknown.
func (in rawInput) expectSpread(table *Table) error {
	const fewest = 8
	reached := len(slices.Compact(slices.Clone(table.Codes)))
	if reached >= min(fewest, int(in.Max-in.Min)) {
		return nil
	}
	return fmt.Errorf("the model takes %.3g to %.3g, which tells only %d of the sensor's values apart: "+
		"want the input scale and offset that take the sensor's values to the model's",
		in.Dequantize(in.Min), in.Dequantize(in.Max), reached)
}

// lookUp adds the layers that make the input from raw by its tables.
func (in rawInput) lookUp(b Builder, raw *Tensor) {
	name := in.Name + "/raw"
	if len(in.tables) == 1 {
		b.Add(name, in.tables[0], in.Tensor, raw)
		return
	}
	shape := slices.Clone(in.Shape)
	shape[in.axis] = 1
	var channels []*Tensor
	for c, table := range in.tables {
		channel := b.Add(fmt.Sprint(name, c, "/take"), &Take{Axis: in.axis, Indices: []int{c}}, raw.Like(shape), raw)
		channels = append(channels, b.Add(fmt.Sprint(name, c), table, in.Like(shape), channel))
	}
	b.Add(name, &Concat{Axis: in.axis}, in.Tensor, channels...)
}

// PortType returns the type of an input or an output on the device, such as "int8" or "uint8".
func (t *Tensor) PortType() string {
	if t.Unsigned {
		return "uint8"
	}
	return t.Type.String()
}

// PortFormat returns the format of an input or an output on the device.
func (t *Tensor) PortFormat() quantizers.Format {
	f := t.Format
	if t.Unsigned {
		f.Zero, f.Min, f.Max = f.Zero-math.MinInt8, f.Min-math.MinInt8, f.Max-math.MinInt8
	}
	return f
}
