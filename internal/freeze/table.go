package freeze

import (
	"slices"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/polyline"
)

// A table of int16 may be this many codes off, so that a device need not store all its entries.
// The larger is still 72 dB below the output's range.
const (
	polylineTolerance  = 2
	sigmoidalTolerance = 8
)

func tabulate(function graph.Function, in, out *integer.Tensor) *integer.Table {
	return integer.NewTable(function.Name, in.Type, func(code int32) int32 {
		return out.Quantize(function.F(in.Dequantize(code)))
	})
}

// compactTable returns a table from int16 to int16 that writers can store in little room.
func compactTable(function graph.Function, in, out *integer.Tensor) *integer.Table {
	table, sigmoidal := tabulate(function, in, out), integer.NewSigmoidal(function.Name, in, out)
	near := func(a, b int32) bool { return max(a-b, b-a) <= sigmoidalTolerance }
	if sigmoidal != nil && slices.EqualFunc(sigmoidal.Codes, table.Codes, near) {
		return sigmoidal
	}
	table.Codes = polyline.Fit(table.Codes, polylineTolerance).Table()
	return table
}
