package npz

import (
	"encoding/json"
	"fmt"
	"io"
	"reflect"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/npy"
)

// Write writes m as an .npz file. Equal models give equal bytes.
func Write(w io.Writer, m *integer.Model) error {
	if err := m.Validate(); err != nil {
		return err
	}
	g := graph{
		Name: m.Name, Target: m.Target, Compact: m.Compact, Small: m.Small, Losses: m.Losses, Layers: []layerRecord{},
		InputScaling: m.InputScaling,
	}
	arrays := map[string]npy.Array{versionArray: {Data: []int32{plainVersion}}}
	known := map[*integer.Tensor]int{}
	index := func(tensors ...*integer.Tensor) (indices []int) {
		for _, t := range tensors {
			if _, ok := known[t]; !ok {
				known[t] = len(known)
				g.Tensors = append(g.Tensors, tensorRecord{
					t.Name, t.Shape, t.Type.String(), t.Scale, t.Zero, t.Min, t.Max, t.Scales, t.Clipped, t.Unsigned,
				})
				if t.Constant != nil {
					arrays[constantArray(known[t])] = npy.Array{Shape: t.Shape, Data: t.Constant}
				}
			}
			indices = append(indices, known[t])
		}
		return indices
	}
	g.Inputs = index(m.Inputs...)
	for i, l := range m.Layers {
		record := layerRecord{Name: l.Name, Inputs: index(l.Inputs...), Output: index(l.Output)[0]}
		var err error
		if record.Op, err = opName(l.Op); err == nil {
			record.Fields, err = saveOp(l.Op, arrayPrefix(i), arrays)
		}
		if err != nil {
			return fmt.Errorf("layer %q: %w", l.Name, err)
		}
		g.Layers = append(g.Layers, record)
	}
	g.Outputs = index(m.Outputs...)
	for i, s := range m.States {
		g.States = append(g.States, stateRecord{index(s.Input)[0], index(s.Output)[0]})
		if s.Initial != nil {
			arrays[initialArray(i)] = npy.Array{Shape: s.Input.Shape, Data: s.Initial}
		}
	}
	g.Copies = removeCopies(arrays)
	switch {
	case len(g.States) > 0:
		arrays[versionArray] = npy.Array{Data: []int32{stateVersion}}
	case len(g.Copies) > 0:
		arrays[versionArray] = npy.Array{Data: []int32{copiesVersion}}
	}
	text, err := json.Marshal(g)
	if err != nil {
		return err
	}
	if err := checkGraphSize(text); err != nil {
		return err
	}
	arrays[graphArray] = npy.Array{Shape: []int{len(text)}, Data: text}
	return npy.Write(w, arrays)
}

func opName(op integer.Op) (string, error) {
	for name, create := range ops {
		if reflect.TypeOf(create()) == reflect.TypeOf(op) {
			return name, nil
		}
	}
	return "", fmt.Errorf("an .npz file cannot hold a %T", op)
}
