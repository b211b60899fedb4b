package integer

import (
	"fmt"

	"github.com/go-qat/qat/internal/parallel"
)

// Lookup replaces each int32 by a row of a table, whose codes have the output's
// format. An index past either end gives the row at that end.
type Lookup struct {
	Codes []int16
}

func (op *Lookup) shape(l *Layer) ([]int, error) {
	if len(l.Inputs) != 1 || l.Inputs[0].Type != Int32 || l.Inputs[0].Zero != 0 || l.Output.Type == Int32 {
		return nil, fmt.Errorf("want one input of int32 indices, and int8 or int16 rows, got %d inputs and %v",
			len(l.Inputs), l.Output.Type)
	}
	in, out := l.Inputs[0], l.Output
	if len(op.Codes) == 0 || len(op.Codes)%out.Channels() != 0 {
		return nil, fmt.Errorf("want a table of rows of %d codes, got %d codes", out.Channels(), len(op.Codes))
	}
	for _, code := range op.Codes {
		if int32(code) < out.Min || int32(code) > out.Max {
			return nil, fmt.Errorf("want table entries of %d to %d, got %d", out.Min, out.Max, code)
		}
	}
	return append(in.Shape[:len(in.Shape):len(in.Shape)], out.Channels()), nil
}

func (op *Lookup) compile(l *Layer) routine {
	table, size := parallel.View[byte](op.Codes), l.Output.Channels()*l.Output.Type.Bytes()
	if l.Output.Type == Int8 {
		table = make([]byte, len(op.Codes))
		convert(table, op.Codes)
	}
	last := len(table)/size - 1
	return func(y []byte, x [][]byte, _ *parallel.Scratch) {
		for i, index := range parallel.View[int32](x[0]) {
			copy(y[i*size:][:size], table[min(max(int(index), 0), last)*size:])
		}
	}
}
