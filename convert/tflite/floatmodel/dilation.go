package floatmodel

import (
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// TensorFlow dilates a convolution by dealing the pixels out to a batch, and
// gathering them afterwards. Here they stay where they are, and the convolution is dilated.

// blocks returns the size of a node's blocks on two axes, and the margins of its four axes.
func (r *reader) blocks(n *dataflow.Node) (block []int, margins [][2]int) {
	block, err := n.Arguments(1, 2)
	r.OK(err)
	flat, err := n.Arguments(2, 4)
	if !r.OK(err) || len(n.Inputs[0].Shape) != 4 {
		r.Fail("want an image, got shape %v", n.Inputs[0].Shape)
		return nil, nil
	}
	return block, [][2]int{{}, [2]int(flat), [2]int(flat[2:]), {}}
}

func (r *reader) spaceToBatch(n *dataflow.Node) value {
	block, margins := r.blocks(n)
	r.dealt[n.Outputs[0]] = block
	return r.Pad(r.tensor(n.Inputs[0]), margins, nil)
}

func (r *reader) batchToSpace(n *dataflow.Node) value {
	block, crops := r.blocks(n)
	if !slices.Equal(block, r.dealt[n.Inputs[0]]) {
		r.Fail(onlyDilation)
	}
	for axis, pair := range crops {
		crops[axis] = [2]int{-pair[0], -pair[1]}
	}
	return r.Pad(r.tensor(n.Inputs[0]), crops, nil)
}

const onlyDilation = "want only a convolution of stride 1 without padding between SPACE_TO_BATCH_ND and BATCH_TO_SPACE_ND"

// followDealing refuses any other use of pixels that are dealt out, before a node is read.
func (r *reader) followDealing(n *dataflow.Node) {
	for i, v := range n.Inputs {
		block, ok := r.dealt[v]
		convolves := n.Op == schema.Conv2D || n.Op == schema.DepthwiseConv2D
		switch {
		case !ok || i == 0 && n.Op == schema.BatchToSpace:
		case i == 0 && convolves && n.Valid && n.Stride == [2]int32{1, 1} && n.Dilation == [2]int32{1, 1}:
			r.dealt[n.Outputs[0]], n.Dilation = block, [2]int32{int32(block[0]), int32(block[1])}
		default:
			r.Fail(onlyDilation)
		}
	}
}
