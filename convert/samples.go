package convert

import (
	"fmt"
	"io"
	"math/rand/v2"
	"slices"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/memory"
	"github.com/go-qat/qat/internal/npy"
)

// Samples are what went into a model and what came out: a batch for each input
// or output, as float32 and as the device's integers. Any field may be empty.
type Samples struct {
	Inputs, Outputs         []tensor.Tensor
	InputCodes, OutputCodes []tensor.Tensor
}

// RunCodes runs a frozen model on batches of input codes. It fills all but Inputs.
func RunCodes(m *integer.Model, codes []tensor.Tensor) (Samples, error) {
	engine, err := integer.NewEngine(m)
	if err != nil {
		return Samples{}, err
	}
	outputs, err := engine.Run(codes...)
	return Samples{InputCodes: codes, OutputCodes: outputs, Outputs: reals(m.Outputs, outputs)}, err
}

// Write writes an .npz file with the arrays x, y, x_codes and y_codes. Where
// there are several they are numbered, as in y0 and y0_codes.
func (s Samples) Write(w io.Writer) error {
	arrays, size := map[string]npy.Array{}, 0
	for pattern, batches := range map[string][]tensor.Tensor{
		"x%s": s.Inputs, "y%s": s.Outputs, "x%s_codes": s.InputCodes, "y%s_codes": s.OutputCodes,
	} {
		for i, batch := range batches {
			number := ""
			if len(batches) > 1 {
				number = fmt.Sprint(i)
			}
			arrays[fmt.Sprintf(pattern, number)] = npy.Array{Shape: batch.Shape(), Data: tensor.Materialize(batch).Data()}
			size += batch.Shape().TotalSize() * int(batch.Dtype().Size())
		}
	}
	if err := memory.Grow(w, size); err != nil {
		return err
	}
	return npy.Write(w, arrays)
}

// RandomCodes returns a batch of n samples for each input, with every code
// that it can have equally likely.
func RandomCodes(m *integer.Model, n int, seed uint64) ([]tensor.Tensor, error) {
	rng := rand.New(rand.NewPCG(seed, 0))
	var inputs []tensor.Tensor
	for _, t := range m.Inputs {
		values := make([]float32, n*t.Size())
		for i := range values {
			values[i] = t.Dequantize(t.Min + int32(rng.Int64N(int64(t.Max)-int64(t.Min)+1)))
		}
		inputs = append(inputs, tensor.New(tensor.WithShape(append([]int{n}, t.Shape...)...), tensor.WithBacking(values)))
	}
	return m.Quantize(inputs...)
}

func writeVectors(w io.Writer, m *integer.Model, codes []tensor.Tensor) error {
	s, err := RunCodes(m, codes)
	if err != nil {
		return fmt.Errorf("test vectors: %w", err)
	}
	s.Inputs, s.InputCodes = reals(m.Inputs, codes), slices.Clone(codes)
	for i, t := range m.Inputs {
		if t.Unsigned {
			s.InputCodes[i] = integer.Unsign(codes[i])
		}
	}
	return s.Write(w)
}

func reals(tensors []*integer.Tensor, codes []tensor.Tensor) (all []tensor.Tensor) {
	for i, batch := range codes {
		all = append(all, tensors[i].Real(batch))
	}
	return all
}
