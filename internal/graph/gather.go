package graph

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/go-qat/qat/quantizers"
)

// Gather replaces each index by a row of Table, which has Width columns. Its
// output quantizer is the table's only one.
type Gather struct {
	Table *Param
	Width int
}

// Differs gives 0 for each element that equals Value, and 1 for the others. Once
// quantized, it compares codes.
type Differs struct{ Value float32 }

// Role implements [Op].
func (Gather) Role() Role { return Wide }

// Role implements [Op].
func (Differs) Role() Role { return Lookup }

// maxRows keeps every index exact in a float32.
const maxRows = 1 << 24

// Rows returns the height of the table.
func (e Gather) Rows() int { return len(e.Table.Data) / e.Width }

func (e Gather) shape(in [][]int) ([]int, error) {
	x, err := single(in)
	if err == nil && (e.Width < 1 || e.Rows() > maxRows) {
		err = fmt.Errorf("want a table of at most %d rows", maxRows)
	}
	return append(slices.Clip(x), e.Width), err
}

func (Differs) shape(in [][]int) ([]int, error) { return single(in) }

// Vocabulary returns the rows of the smallest table that v indexes, or 0 if it
// indexes none.
func (p *Plan) Vocabulary(v *Value) (rows int) {
	carries := map[*Value]bool{v: true}
	for _, b := range p.Blocks {
		carries[b.Out] = carries[b.In[0]] && b.Op.Role() == Preserving
		if g, ok := b.Op.(Gather); ok && carries[b.In[0]] {
			rows = min(cmp.Or(rows, maxRows), g.Rows())
		}
	}
	return rows
}

// placeIndices gives each input that an embedding reads, and all that only moves
// it, a quantizer that keeps whole numbers as they are.
func (p *Plan) placeIndices(groups map[*Value]*group) error {
	for _, b := range p.Blocks {
		if e, ok := b.Op.(Gather); ok {
			g := groups[b.In[0]].root()
			if g.quantizer == nil {
				g.quantizer = &quantizers.OutputQuantizer{Bits: 32, Step: 1, Fixed: true}
			}
			g.quantizer.Indices = max(g.quantizer.Indices, e.Rows())
		}
	}
	indices := func(v *Value) bool {
		q := groups[v].root().quantizer
		return q != nil && q.Indices > 0
	}
	for _, b := range p.Blocks {
		switch b.Op.(type) {
		case entry, Reshape, Move, Dropout:
		case Gather, Differs:
			if indices(b.Out) {
				return fmt.Errorf("layer %q: an embedding takes its indices from an input of the model, "+
					"and cannot take them from this layer", b.Name())
			}
		default:
			if indices(b.Out) || slices.ContainsFunc(b.In, indices) {
				return fmt.Errorf("layer %q computes with the indices of an embedding, "+
					"which must be an input of the model that is only sliced or reshaped", b.Name())
			}
		}
	}
	return nil
}
