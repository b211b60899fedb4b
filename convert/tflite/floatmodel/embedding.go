package floatmodel

import (
	"math"
	"slices"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// Indices are held as float32, as those of a Keras model are. So those that a CAST
// would truncate may only be moved on their way to an embedding, which does the same.

// movers are the operators that may take such indices.
var movers = []schema.Builtin{
	schema.Cast, schema.Gather, schema.EmbeddingLookup, schema.Reshape, schema.Squeeze, schema.ExpandDims,
	schema.Slice, schema.StridedSlice, schema.Split, schema.SplitV, schema.Unpack, schema.Shape,
}

func isIndices(v *dataflow.Value) bool {
	return v != nil && v.Data == nil && len(v.Scale) == 0 && (v.Type == schema.Int32 || v.Type == schema.Int64)
}

// dropWrapping takes out the nodes by which Keras 3 counts a negative index from
// the end of a table: select(x < 0, x + rows, x). An embedding refuses such an index.
func dropWrapping(g *dataflow.Graph) {
	producers, reads := map[*dataflow.Value]*dataflow.Node{}, map[*dataflow.Value]int{}
	for _, n := range g.Nodes {
		producers[n.Outputs[0]] = n
		for _, v := range n.Inputs {
			reads[v]++
		}
	}
	for _, v := range g.Outputs {
		reads[v]++
	}
	// only returns the node of such a kind that computes v for one reader, or nil.
	only := func(v *dataflow.Value, operands int, kinds ...schema.Builtin) *dataflow.Node {
		n := producers[v]
		if n != nil && reads[v] == 1 && len(n.Inputs) == operands && slices.Contains(kinds, n.Op) {
			return n
		}
		return nil
	}
	dropped := map[*dataflow.Node]bool{}
	for _, n := range g.Nodes {
		choice := only(n.Input(1), 3, schema.Select, schema.SelectV2)
		if n.Op != schema.Gather || choice == nil {
			continue
		}
		x := choice.Inputs[2]
		less, sum := only(choice.Inputs[0], 2, schema.Less), only(choice.Inputs[1], 2, schema.Add)
		negative := less != nil && less.Inputs[0] == x && slices.Equal(less.Inputs[1].Integers(), []int64{0})
		if isIndices(x) && negative && sum != nil {
			n.Inputs[1], dropped[choice], dropped[less], dropped[sum] = x, true, true, true
		}
	}
	g.Nodes = slices.DeleteFunc(g.Nodes, func(n *dataflow.Node) bool { return dropped[n] })
}

// cast passes a tensor on. One that it would truncate may then reach only embeddings.
func (r *reader) cast(n *dataflow.Node) value {
	in, out := n.Inputs[0], n.Outputs[0]
	x := r.operand(in)
	switch {
	case out.Type == schema.Bool:
		return r.Compare(importer.NotEqual, x, zero())
	case out.Type == schema.Float16:
		r.Fail("want a cast to float32, or to integers")
	case x.Constant != nil:
		c := x.Constant.Map(func(v float32) float32 {
			if isIndices(out) {
				return float32(math.Trunc(float64(v)))
			}
			return v
		})
		c.Whole = isIndices(out)
		return value{Constant: c}
	}
	r.truncated[out] = r.truncated[in] || in.Type == schema.Float32 && isIndices(out)
	return x
}

// followTruncation refuses, before a node is read, any other use of such a tensor, and a division of integers.
func (r *reader) followTruncation(n *dataflow.Node) {
	integers := func(v *dataflow.Value) bool { return isIndices(v) && r.values[v].Computed() }
	if slices.ContainsFunc(n.Inputs, integers) && (n.Op == schema.Div || n.Op == schema.Mean || n.Op == schema.Pow) {
		r.Fail("cannot round to whole numbers")
	}
	if !slices.ContainsFunc(n.Inputs, func(v *dataflow.Value) bool { return r.truncated[v] }) {
		return
	}
	for _, v := range n.Outputs {
		r.truncated[v] = isIndices(v) && n.Op != schema.Shape
		if !isIndices(v) && n.Op == schema.Cast || !slices.Contains(movers, n.Op) {
			r.Fail("cannot round to whole numbers")
		}
	}
}

// embedding reads the rows of a constant table.
func (r *reader) embedding(n *dataflow.Node, table, indices *dataflow.Value) value {
	rows := r.operand(table).Constant
	axis, err := dataflow.Axis(int(n.Axis), len(table.Shape))
	if rows == nil || err != nil || axis != 0 {
		r.Fail("want constant positions, or the rows of a constant table")
		return importer.Placeholder()
	}
	return r.Embedding(r.tensor(indices), rows)
}

func (r *reader) lookUp(n *dataflow.Node) value { return r.embedding(n, n.Inputs[1], n.Inputs[0]) }
