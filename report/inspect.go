package report

import (
	"context"
	"fmt"
	"strings"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/shapes"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
)

// An Inspection says what a frozen model costs on a device.
type Inspection struct {
	Name    string      `json:"name"`
	Target  string      `json:"target"`
	Inputs  []Port      `json:"inputs"`
	Outputs []Port      `json:"outputs"`
	States  []Port      `json:"states,omitempty"`
	Layers  []LayerCost `json:"layers"`
	Weights int         `json:"weights"`
	MACs    int         `json:"macs"`
	// Flash and RAM are those of the C export: its constants and code on a Cortex-M4,
	// and its arena with the inputs, the outputs and the state.
	Flash        int `json:"flash_bytes"`
	RAM          int `json:"peak_ram_bytes"`
	csource.Time     // of all the layers
	// Emulated says that the model is a device's own file. Flash and RAM are then
	// its size and its working memory.
	Emulated bool `json:"emulated,omitempty"`
}

// A Port is an input or an output. A code stands for Scale × (code − Zero).
type Port struct {
	Name  string  `json:"name"`
	Shape []int   `json:"shape"`
	Type  string  `json:"type"`
	Scale float32 `json:"scale"`
	Zero  int32   `json:"zero_point"`
}

// A LayerCost describes one integer layer.
type LayerCost struct {
	Name         string `json:"name"`
	Op           string `json:"op"`
	Shape        []int  `json:"shape"`
	OutputBits   int    `json:"output_bits"`
	OutputBytes  int    `json:"output_bytes"`
	csource.Time        // as C

	// The fields below are zero for a layer without weights, except that a product of
	// two tensors has MACs. WeightBytes counts the weights as they are packed.
	Weights         int `json:"weights"`
	WeightBits      int `json:"weight_bits"`
	WeightBytes     int `json:"weight_bytes"`
	MACs            int `json:"macs"`
	AccumulatorBits int `json:"accumulator_bits"`
	// Slices is how many times the weights fill the scratch memory, if one was given.
	Slices int `json:"slices,omitempty"`
}

// Inspect measures a frozen model. Scratch is the size of a fast memory that the
// weights must pass through, or 0.
func Inspect(m *integer.Model, scratch int) (*Inspection, error) {
	if scratch != 0 { // only the general kernels run in slices
		small := *m
		small.Small, m = true, &small
	}
	c, _ := convert.FormatOf(".c")
	flash, ram, err := c.Memory(m)
	if err != nil {
		return nil, err
	}
	var slicings map[*integer.Layer]csource.Slicing
	if scratch != 0 {
		if slicings, err = csource.Slices(m, scratch); err != nil {
			return nil, err
		}
	}
	in := &Inspection{
		Name: m.Name, Target: m.Target,
		Inputs: ports(m.Inputs), Outputs: ports(m.Outputs),
		Flash: flash, RAM: ram,
	}
	for _, s := range m.States {
		in.States = append(in.States, ports([]*integer.Tensor{s.Input})...)
	}
	times := csource.Times(m)
	for i, l := range m.Layers {
		if program, ok := l.Op.(*integer.Emulated); ok {
			in.Emulated, in.Layers = program.File != nil, append(in.Layers, emulatedCosts(program)...)
			continue
		}
		row := costOf(l)
		row.Slices, row.Time = slicings[l].Slices, times[i]
		in.Layers = append(in.Layers, row)
	}
	for _, row := range in.Layers {
		in.Weights, in.MACs = in.Weights+row.Weights, in.MACs+row.MACs
		in.Time = in.Plus(row.Time)
	}
	return in, nil
}

func emulatedCosts(program *integer.Emulated) (rows []LayerCost) {
	for _, s := range program.Steps {
		rows = append(rows, LayerCost{
			Name: s.Name, Op: s.Op, Shape: s.Shape, OutputBits: s.Bits, OutputBytes: shapes.Size(s.Shape) * s.Bits / 8,
			Weights: s.Weights, WeightBits: s.WeightBits, WeightBytes: s.Weights * s.WeightBits / 8, MACs: s.MACs,
		})
	}
	return rows
}

func ports(tensors []*integer.Tensor) (all []Port) {
	for _, t := range tensors {
		all = append(all, Port{t.Name, t.Shape, t.Type.String(), t.Scale, t.Zero})
	}
	return all
}

func costOf(l *integer.Layer) LayerCost {
	row := LayerCost{
		Name: l.Name, Op: strings.TrimPrefix(fmt.Sprintf("%T", l.Op), "*integer."),
		Shape: l.Output.Shape, OutputBits: l.Output.Bits(), OutputBytes: l.Output.Bytes(), MACs: l.MACs(),
	}
	weigh := func(count, bits int) { row.Weights, row.WeightBits, row.WeightBytes = count, bits, (count*bits+7)/8 }
	switch op := l.Op.(type) {
	case *integer.Lookup:
		weigh(len(op.Codes), 8*l.Output.Type.Bytes())
	case *integer.Recurrent:
		weigh(len(op.Codes), op.Bits)
	}
	w := l.Weights()
	if w == nil {
		return row
	}
	if conv, ok := l.Op.(*integer.Conv); ok && conv.Groups > 1 && conv.Groups == l.Inputs[0].Channels() {
		row.Op = "Depthwise"
	}
	weigh(len(w.Codes), w.Bits)
	row.AccumulatorBits = w.AccumulatorBits(l.Inputs[0].Format)
	return row
}

// A Verdict says which files a target can make of a model.
type Verdict struct {
	Target string `json:"target"`
	// Exports lists the extensions that it can write.
	Exports []string `json:"exports"`
	// Refusals has the reason for each that it cannot, or one reason for all.
	Refusals []string `json:"refusals"`
}

// TryExports encodes a frozen model in each format of its target.
func TryExports(m *integer.Model) Verdict {
	v := Verdict{m.Target, []string{}, []string{}}
	for _, f := range convert.Formats() {
		if f.Special || f.Check(m.Target) != nil {
			continue
		}
		if err := f.Try(m); err != nil {
			v.Refusals = append(v.Refusals, fmt.Sprint(f.Extension, ": ", err))
		} else {
			v.Exports = append(v.Exports, f.Extension)
		}
	}
	return v
}

// TryTargets rehearses quantizing and exporting a model for every target, at
// the widths in c. It needs no data.
func TryTargets(ctx context.Context, m *layers.Model, c quantizers.Config) ([]Verdict, error) {
	var all []Verdict
	for _, target := range quantizers.Targets() {
		c.Target = target.Name()
		frozen, err := train.Rehearse(ctx, m, c)
		if err != nil {
			all = append(all, Verdict{c.Target, []string{}, []string{err.Error()}})
		} else {
			all = append(all, TryExports(frozen))
		}
	}
	return all, ctx.Err()
}
