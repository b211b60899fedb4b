package plans

import "github.com/go-qat/qat/internal/graph"

// A Set is what building and quantizing a model produce.
type Set struct {
	// Graph has the ops that the layers emitted.
	Graph *graph.Graph
	// Masks has the padding mask of each value that has one.
	Masks map[*graph.Value]*graph.Value
	// Kernels lists the kernels that may have been pruned, each as the pieces that ops read.
	Kernels [][]*graph.Param
	// Plan has the quantizers if the model is quantized, and is Float otherwise.
	Plan, Float *graph.Plan
}

// A Holder is the part of a model that holds its [Set].
type Holder struct{ set *Set }

// Hold returns the holder of a set.
func Hold(s *Set) Holder { return Holder{s} }

func (h Holder) plans() *Set { return h.set }

// A Model is a *layers.Model.
type Model interface{ plans() *Set }

// Of returns the blocks that are trained and frozen, with their quantizers if
// the model is quantized.
func Of(m Model) *graph.Plan { return m.plans().Plan }

// Float returns the blocks without quantizers. They share their weights with
// those of [Of], and all their values but the inputs' quantized forms.
func Float(m Model) *graph.Plan { return m.plans().Float }

// Padding returns a plan that computes the masks of the outputs that have one,
// and the index of each such output. A mask is 0 at the steps that are padding,
// which a loss leaves out. The plan is nil if there are none.
func Padding(m Model) (plan *graph.Plan, outputs []int) {
	s := m.plans()
	g := graph.Graph{Inputs: s.Graph.Inputs, Nodes: s.Graph.Nodes, States: s.Graph.States}
	for i, y := range s.Graph.Outputs {
		mask := s.Masks[y]
		if mask != nil {
			g.Outputs, outputs = append(g.Outputs, mask), append(outputs, i)
		}
	}
	if outputs == nil {
		return nil, nil
	}
	return graph.NewPlan(&g), outputs
}

// prunedShare of a kernel's weights are exactly zero only by design.
const prunedShare = 0.1

// Pruned returns the kernels whose zeros calibration and training must keep. A
// model counts as pruned once a tenth of one kernel is zero, and then every
// kernel with some zeros is returned.
func Pruned(m Model) []*graph.Param {
	var sparse []*graph.Param
	pruned := false
	for _, pieces := range m.plans().Kernels {
		zeros, size := countZeros(pieces)
		if zeros > 0 && zeros < size {
			sparse = append(sparse, pieces...)
			pruned = pruned || float64(zeros) >= prunedShare*float64(size)
		}
	}
	if !pruned {
		return nil
	}
	return sparse
}

func countZeros(pieces []*graph.Param) (zeros, size int) {
	for _, p := range pieces {
		size += len(p.Data)
		for _, w := range p.Data {
			if w == 0 {
				zeros++
			}
		}
	}
	return zeros, size
}
