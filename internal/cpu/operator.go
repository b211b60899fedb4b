package cpu

import (
	"fmt"

	"github.com/go-qat/qat/internal/graph"
)

// newHead returns what computes the op of a block.
func newHead(s *step, offGrid bool) head {
	switch op := s.block.Op.(type) {
	case graph.Conv, graph.Dense:
		return newConvHead(s, offGrid)
	case graph.Gather:
		return newGatherHead(op, s)
	case graph.Recurrent:
		return newRecurrentHead(op, s)
	case graph.Custom:
		return newCustomHead(op.Definition.(Definition), s)
	case graph.Identity, graph.Reshape:
		return newPassHead(s)
	}
	if s.block.IsInput() {
		return newPassHead(s)
	}
	return newSampleHead(s)
}

// newRoutine returns the routine of an op that has no weights.
func newRoutine(s *step) routine {
	switch op := s.block.Op.(type) {
	case graph.Function:
		return functionRoutine(op, s)
	case graph.Softmax:
		return softmaxRoutine(s)
	case graph.Dropout:
		return dropoutRoutine(op, s)
	case graph.Add:
		return addRoutine(op, s)
	case graph.Mul:
		return mulRoutine(s)
	case graph.Extremum:
		return extremumRoutine(op, s)
	case graph.Differs:
		return differsRoutine(op, s)
	case graph.MaxPool:
		return maxPoolRoutine(op, s)
	case graph.AveragePool:
		return averagePoolRoutine(op, s)
	case graph.Move:
		return moveRoutine(op, s)
	case graph.Concat:
		return concatRoutine(op, s)
	case graph.MatMul:
		return matMulRoutine(s)
	case graph.Attention:
		return attentionRoutine(op, s)
	case graph.Standardize:
		return standardizeRoutine(op, s)
	case movedNorm:
		return movedNormRoutine(op, s)
	}
	panic(fmt.Sprintf("cpu: the op %T has no routine", s.block.Op))
}
