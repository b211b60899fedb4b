package npz

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/quantizers"
)

// Read loads and validates the frozen model in an .npz file.
func Read(path string) (*integer.Model, error) { return npy.FromFile(path, read) }

func read(r io.ReaderAt, size int64) (*integer.Model, error) {
	if err := identify(r, size); err != nil {
		return nil, err
	}
	arrays, err := npy.Read(r, size)
	if err != nil {
		return nil, err
	}
	got := arrays[versionArray].Float32()
	if len(got) != 1 || !slices.Contains([]float32{plainVersion, copiesVersion, stateVersion}, got[0]) {
		return nil, fmt.Errorf("want a format version from %d to %d, got %v; a newer qat may read it",
			plainVersion, stateVersion, got[:min(len(got), 4)])
	}
	text, ok := arrays[graphArray].Data.([]byte)
	if !ok {
		return nil, fmt.Errorf("want an array %q of uint8", graphArray)
	}
	if err := checkGraphSize(text); err != nil {
		return nil, err
	}
	var g graph
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&g); err != nil {
		return nil, fmt.Errorf("array %q: %w", graphArray, err)
	}
	if err := restoreCopies(arrays, g.Copies); err != nil {
		return nil, err
	}
	m, err := g.model(arrays)
	if err != nil {
		return nil, err
	}
	return m, m.Validate()
}

// identify tells a model from other arrays, which may be huge, by their names.
func identify(r io.ReaderAt, size int64) error {
	stored, err := npy.Open(r, size)
	if err != nil {
		return err
	}
	var names []string
	for _, s := range stored {
		names = append(names, s.Name)
	}
	if slices.Contains(names, versionArray) {
		return nil
	}
	return fmt.Errorf("want a frozen model, got a data set or other plain arrays: %.40q", names[:min(len(names), 6)])
}

// checkGraphSize bounds the memory that a graph takes once it is decoded.
func checkGraphSize(text []byte) error {
	if len(text) > maxGraphBytes || bytes.Count(text, []byte(",")) > maxGraphValues {
		return fmt.Errorf("want a graph of at most %d bytes and %d values", maxGraphBytes, maxGraphValues)
	}
	return nil
}

func (g *graph) model(arrays map[string]npy.Array) (*integer.Model, error) {
	if _, err := quantizers.NewTarget(quantizers.Config{Target: g.Target}); err != nil {
		return nil, err
	}
	tensors, err := make([]*integer.Tensor, len(g.Tensors)), error(nil)
	for i, record := range g.Tensors {
		if tensors[i], err = record.tensor(arrays[constantArray(i)]); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", record.Name, err)
		}
	}
	pick := func(indices ...int) (picked []*integer.Tensor) {
		for _, i := range indices {
			if i < 0 || i >= len(tensors) {
				err = fmt.Errorf("want one of %d tensors, got index %d", len(tensors), i)
				return []*integer.Tensor{nil}
			}
			picked = append(picked, tensors[i])
		}
		return picked
	}
	m := &integer.Model{
		Name: g.Name, Target: g.Target, Compact: g.Compact, Small: g.Small, Losses: g.Losses,
		Inputs: pick(g.Inputs...), Outputs: pick(g.Outputs...), InputScaling: g.InputScaling,
	}
	for i, record := range g.Layers {
		if ops[record.Op] == nil {
			return nil, fmt.Errorf("layer %q: unknown op %q", record.Name, record.Op)
		}
		l := &integer.Layer{
			Name: record.Name, Op: ops[record.Op](), Inputs: pick(record.Inputs...), Output: pick(record.Output)[0],
		}
		if err := loadOp(l.Op, record.Fields, arrayPrefix(i), arrays); err != nil {
			return nil, fmt.Errorf("layer %q: %w", l.Name, err)
		}
		m.Layers = append(m.Layers, l)
	}
	for i, record := range g.States {
		codes := arrays[initialArray(i)].Data
		initial, ok := codes.([]int32)
		if !ok && codes != nil {
			return nil, fmt.Errorf("array %q: want int32, got %T", initialArray(i), codes)
		}
		in, out := pick(record.Input)[0], pick(record.Output)[0]
		m.States = append(m.States, integer.State{Input: in, Output: out, Initial: initial})
	}
	return m, err
}

func (r tensorRecord) tensor(constant npy.Array) (*integer.Tensor, error) {
	t := &integer.Tensor{
		Name: r.Name, Shape: r.Shape, Scales: r.Scales, Clipped: r.Clipped, Unsigned: r.Unsigned,
		Format: quantizers.Format{Scale: r.Scale, Zero: r.Zero, Min: r.Min, Max: r.Max},
	}
	for t.Type.String() != r.Type {
		t.Type++
		if t.Type > integer.Int32 {
			return nil, fmt.Errorf("unknown type %q", r.Type)
		}
	}
	var ok bool
	if t.Constant, ok = constant.Data.([]int32); !ok && constant.Data != nil {
		return nil, errors.New("want its codes as int32")
	}
	return t, nil
}
