package tflite

import (
	"testing"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// The names are those of micro_mutable_op_resolver.h, one for each way of spelling.
func TestResolverNames(t *testing.T) {
	for op, want := range map[schema.Builtin]string{
		schema.Add: "Add", schema.Conv2D: "Conv2D", schema.DepthwiseConv2D: "DepthwiseConv2D",
		schema.MaxPool2D: "MaxPool2D", schema.PadV2: "PadV2", schema.BatchMatMul: "BatchMatMul",
		schema.ResizeNearestNeighbor: "ResizeNearestNeighbor", schema.VarHandle: "VarHandle",
	} {
		got := resolverName(op)
		if got != want {
			t.Errorf("%v: want %s, got %s", op, want, got)
		}
	}
}
