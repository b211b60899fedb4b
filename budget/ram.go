package budget

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/plans"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

// A compact export packs codes into halves or quarters of a byte.
const halfByte, quarterByte = 4, 2

// A narrowing is the width of one layer's results, and of all that is aligned with them.
type narrowing struct {
	layer        string
	bits, widest int
	quantizer    *quantizers.OutputQuantizer
	tensors      []*integer.Tensor // of the rehearsed model
	sensitivity  float64           // the outputs' squared error when only these have quarterByte bits
}

func (n *narrowing) set(bits int) {
	n.bits = min(bits, n.widest)
	for _, t := range n.tensors {
		t.Max = t.Min + 1<<n.bits - 1
	}
}

// fitRAM narrows the activations until the compact export fits so many bytes. It
// begins with one width for all, and widens each while there is room, the most
// sensitive first.
func fitRAM(
	ctx context.Context, m *layers.Model, c quantizers.Config, source data.Source, bytes int,
) (quantizers.Config, error) {
	q, err := layers.Quantize(m, c)
	if err != nil {
		return c, err
	}
	frozen, err := train.Rehearse(ctx, m, c)
	if err != nil {
		return c, err
	}
	all := narrowings(plans.Of(q), c, frozen)
	least := narrowAlike(all, frozen, bytes)
	if least > bytes {
		return c, fmt.Errorf("the model needs %d bytes of RAM at the least, and the budget is %d", least, bytes)
	}
	if err := measureNarrowings(ctx, q, source, all); err != nil {
		return c, err
	}
	slices.SortStableFunc(all, func(a, b *narrowing) int { return cmp.Compare(b.sensitivity, a.sensitivity) })
	widen(all, frozen, func() int { return bytes })
	for _, n := range all {
		if n.bits < n.widest {
			c = withLayer(c, n.layer, func(l *quantizers.LayerConfig) { l.OutputBits = n.bits })
		}
	}
	return c, nil
}

// narrowAlike gives all tensors the greatest width at which the model fits so many
// bytes of RAM. It returns the least RAM that any width needed.
func narrowAlike(all []*narrowing, frozen *integer.Model, bytes int) int {
	least := math.MaxInt
	for _, bits := range []int{8, halfByte, quarterByte} {
		for _, n := range all {
			n.set(bits)
		}
		// A wider tensor can need less, where it lets a result overwrite it.
		if csource.RAM(frozen) > bytes {
			widen(all, frozen, func() int { return csource.RAM(frozen) })
		}
		least = min(least, csource.RAM(frozen))
		if least <= bytes {
			break
		}
	}
	return least
}

// widen gives each tensor in turn the most bits at which the RAM stays within the limit.
func widen(all []*narrowing, frozen *integer.Model, limit func() int) {
	for _, wider := range []int{halfByte, 8} {
		for _, n := range all {
			narrower, most := n.bits, limit()
			n.set(max(wider, narrower))
			if csource.RAM(frozen) > most {
				n.set(narrower)
			}
		}
	}
}

// narrowings returns the tensors whose width is free to choose. Each is known by a
// layer that gives no other tensor its width.
func narrowings(plan *graph.Plan, c quantizers.Config, frozen *integer.Model) (all []*narrowing) {
	tensors := map[string]*integer.Tensor{}
	for _, l := range frozen.Layers {
		tensors[l.Output.Name] = l.Output
	}
	groups := map[*quantizers.OutputQuantizer][]*graph.Block{}
	selected := map[string]map[*quantizers.OutputQuantizer]bool{} // by each layer's name
	for _, b := range plan.Blocks {
		groups[b.Output] = append(groups[b.Output], b)
		for _, name := range b.Layers {
			selected[name] = maps.Collect(maps.All(selected[name]))
			selected[name][b.Output] = true
		}
	}
	bound := func(b *graph.Block) bool {
		return b.IsInput() || slices.Contains(plan.Outputs, b.Out) || b.Op.Role() == graph.Wide ||
			slices.ContainsFunc(b.Layers, func(name string) bool { return c.Layer(name).OutputBits != 0 })
	}
	for _, first := range plan.Blocks {
		q, group := first.Output, groups[first.Output]
		alone := slices.IndexFunc(first.Layers, func(name string) bool { return len(selected[name]) == 1 })
		free := !q.Fixed && q.Bits > quarterByte && q.Bits <= 8 && !slices.ContainsFunc(group, bound)
		if first != group[0] || alone < 0 || !free {
			continue
		}
		n := &narrowing{layer: first.Layers[alone], widest: q.Bits, quantizer: q}
		for _, b := range group {
			for _, name := range []string{b.Out.Name, b.Out.Name + "/unshaped"} {
				if t, ok := tensors[name]; ok {
					n.tensors = append(n.tensors, t)
				}
			}
		}
		all = append(all, n)
	}
	return all
}

// measureNarrowings calibrates q, and then narrows one tensor at a time.
func measureNarrowings(ctx context.Context, q *layers.Model, source data.Source, all []*narrowing) error {
	plan := plans.Of(q)
	batch := plan.BatchFor(batchSize)
	if err := train.CalibrateRanges(ctx, q, source, batch); err != nil {
		return err
	}
	want, err := logits(ctx, plan, source)
	if err != nil {
		return err
	}
	for _, n := range all {
		wide := *n.quantizer
		*n.quantizer = quantizers.OutputQuantizer{Bits: quarterByte}
		if err := train.CalibrateRanges(ctx, q, source, batch); err != nil {
			return err
		}
		if n.sensitivity, err = squaredDistance(ctx, plan, source, want); err != nil {
			return err
		}
		*n.quantizer = wide
	}
	return nil
}
