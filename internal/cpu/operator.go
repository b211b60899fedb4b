package cpu

import (
	"fmt"

	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/parallel"
)

// An operator computes the op of a block, one chunk at a time.
type operator interface {
	// prepare runs once the weights have changed.
	prepare(s *parallel.Scratch)
	// forward sets z, the op's raw result for a chunk.
	forward(z []float32, c chunk, s *parallel.Scratch)
	// backward takes the gradient of z to the inputs and the weights.
	backward(dz []float32, c chunk, s *parallel.Scratch)
	// reduce runs after backward has seen every chunk, to complete the gradients of the weights.
	reduce()
	// finish runs after the whole backward pass, once a team has summed the gradients. It
	// finds any that were deferred, and takes those of codes to the weights.
	finish(s *parallel.Scratch)
}

// newOperator returns what computes the op of a block.
func newOperator(s *stage, offGrid bool) operator {
	switch op := s.block.Op.(type) {
	case graph.Conv, graph.Dense:
		return newConvOperator(s, offGrid)
	case graph.Gather:
		return newGatherOperator(op, s)
	case graph.Recurrent:
		return newRecurrentOperator(op, s)
	case graph.Custom:
		return newCustomOperator(op.Definition.(Definition), s)
	case graph.Identity, graph.Reshape:
		return newIdentityOperator(s)
	}
	if s.block.IsInput() {
		return newIdentityOperator(s)
	}
	return newSampleOperator(s)
}

// newRoutine returns the routine of an op that has no weights.
func newRoutine(s *stage) routine {
	switch op := s.strip.Op.(type) {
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
	case graph.Spectrogram:
		return spectrogramRoutine(op, s)
	case movedNorm:
		return movedNormRoutine(op, s)
	}
	panic(fmt.Sprintf("cpu: the op %T has no routine", s.block.Op))
}
