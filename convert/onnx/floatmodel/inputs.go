package floatmodel

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
	"github.com/go-qat/qat/internal/shapes"
)

var inputTypes = []wire.DataType{wire.Float, wire.Uint8, wire.Int32, wire.Int64, wire.Bool}

// fixInputs makes constants of the inputs that the options fix.
func (r *reader) fixInputs(g wire.Message, o Options) error {
	if err := o.CheckConstants(r.inputNames); err != nil {
		return err
	}
	r.fixed = map[string]*importer.Constant{}
	for v := range g.All(wire.GraphInput) {
		name, tensorType := v.Text(wire.ValueInfoName), v.At(wire.ValueInfoType, wire.TypeTensorType)
		number, ok := o.Constants[name]
		if !ok {
			continue
		}
		var shape []int
		for dim := range tensorType.At(wire.TensorTypeShape).All(wire.ShapeDim) {
			shape = append(shape, max(dim.Int(wire.DimValue), 1))
		}
		r.types[name] = wire.DataType(tensorType.Int(wire.TensorTypeElemType))
		c, err := importer.Filled(shape, number, r.types[name] != wire.Float)
		if err != nil {
			return fmt.Errorf("input %q: %w", name, err)
		}
		r.fixed[name] = c
	}
	r.inputNames = slices.DeleteFunc(r.inputNames, func(name string) bool { return r.fixed[name] != nil })
	return nil
}

// inputShapes returns the shape of each input. Of the sizes that the file leaves open, only the batch stays so.
func (r *reader) inputShapes(g wire.Message, o Options) ([][]int, error) {
	var batches []int
	var samples [][]int
	var symbols [][]string // of each axis
	for v := range g.All(wire.GraphInput) {
		name, tensorType := v.Text(wire.ValueInfoName), v.At(wire.ValueInfoType, wire.TypeTensorType)
		if !slices.Contains(r.inputNames, name) {
			continue
		}
		var shape []int
		var names []string
		for dim := range tensorType.At(wire.TensorTypeShape).All(wire.ShapeDim) {
			shape, names = append(shape, max(dim.Int(wire.DimValue), 0)), append(names, dim.Text(wire.DimParam))
		}
		if len(shape) == 0 {
			return nil, importer.ScalarInput(name)
		}
		r.types[name] = wire.DataType(tensorType.Int(wire.TensorTypeElemType))
		if !slices.Contains(inputTypes, r.types[name]) || len(shape) > importer.MaxRank {
			return nil, fmt.Errorf("input %q: want a batch of float32, uint8, int32, int64 or bool samples, "+
				"got type %d and shape %s", name, r.types[name], importer.Text(shape))
		}
		batches, samples = append(batches, cmp.Or(shape[0], importer.OpenBatch)), append(samples, shape[1:])
		symbols = append(symbols, names)
	}
	// A recurrent state has its batch second.
	isBatch := func(i, axis int) bool {
		symbol := symbols[i][1+axis]
		return batches[i] > 0 && symbol != "" && symbol == symbols[0][0]
	}
	for i, sample := range samples {
		for axis := range sample {
			if isBatch(i, axis) {
				sample[axis] = 1
			}
		}
	}
	samples, err := o.Fix(r.inputNames, samples)
	all := make([][]int, len(samples))
	for i, sample := range samples {
		if err := shapes.Check(sample); err != nil {
			return nil, fmt.Errorf("input %q: %w", r.inputNames[i], err)
		}
		all[i] = append([]int{batches[i]}, sample...)
	}
	return all, err
}

// batchOf returns the size of the batch. It is 1 if an open one is beside a fixed first axis.
func batchOf(inputs [][]int) int {
	batch := 0
	for _, shape := range inputs {
		if batch != 0 && (batch == importer.OpenBatch) != (shape[0] == importer.OpenBatch) {
			return 1
		}
		batch = min(cmp.Or(batch, shape[0]), shape[0])
	}
	return batch
}
