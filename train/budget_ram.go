package train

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
func fitRAM(ctx context.Context, m *layers.Model, c quantizers.Config, source data.Source, bytes int) (quantizers.Config, error) {
	q, err := layers.Quantize(m, c)
	if err != nil {
		return c, err
	}
	frozen, err := Rehearse(ctx, m, c)
	if err != nil {
		return c, err
	}
	all := narrowings(plans.Of(q), c, frozen)
	// widen gives each tensor in turn the most bits at which the limit allows the RAM.
	widen := func(limit func() int) {
		for _, wider := range []int{halfByte, 8} {
			for _, n := range all {
				narrower, most := n.bits, limit()
				if n.set(max(wider, narrower)); csource.RAM(frozen) > most {
					n.set(narrower)
				}
			}
		}
	}
	least := math.MaxInt
	for _, bits := range []int{8, halfByte, quarterByte} {
		if least <= bytes {
			break
		}
		for _, n := range all {
			n.set(bits)
		}
		// A wider tensor can need less, where it lets a result overwrite it.
		if csource.RAM(frozen) > bytes {
			widen(func() int { return csource.RAM(frozen) })
		}
		least = min(least, csource.RAM(frozen))
	}
	if least > bytes {
		return c, fmt.Errorf("the model needs %d bytes of RAM at the least, and the budget is %d", least, bytes)
	}
	if err := measureNarrowings(ctx, q, source, all); err != nil {
		return c, err
	}
	slices.SortStableFunc(all, func(a, b *narrowing) int { return cmp.Compare(b.sensitivity, a.sensitivity) })
	widen(func() int { return bytes })
	for _, n := range all {
		if n.bits < n.widest {
			c = withLayer(c, n.layer, func(l *quantizers.LayerConfig) { l.OutputBits = n.bits })
		}
	}
	return c, nil
}

// narrowings returns the tensors whose width is free to choose, each by a layer
// whose name selects it alone.
func narrowings(plan *graph.Plan, c quantizers.Config, frozen *integer.Model) (all []*narrowing) {
	tensors := map[string]*integer.Tensor{}
	for _, l := range frozen.Layers {
		tensors[l.Output.Name] = l.Output
	}
	groups, selected := map[*quantizers.OutputQuantizer][]*graph.Block{}, map[string]map[*quantizers.OutputQuantizer]bool{}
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
		if first != group[0] || alone < 0 || q.Fixed || q.Bits <= quarterByte || q.Bits > 8 || slices.ContainsFunc(group, bound) {
			continue
		}
		n := &narrowing{layer: first.Layers[alone], widest: q.Bits, quantizer: q}
		for _, b := range group {
			for _, name := range []string{b.Out.Name, b.Out.Name + "/unshaped"} {
				if t := tensors[name]; t != nil {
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
	batch := plans.Of(q).BatchFor(64)
	if err := calibrate(ctx, q, source, batch, alone{}); err != nil {
		return err
	}
	want, err := logits(ctx, plans.Of(q), source)
	for _, n := range all {
		wide := *n.quantizer
		*n.quantizer = quantizers.OutputQuantizer{Bits: quarterByte}
		if err = cmp.Or(err, calibrate(ctx, q, source, batch, alone{})); err != nil {
			break
		}
		n.sensitivity, err = squaredDistance(ctx, plans.Of(q), source, want)
		*n.quantizer = wide
	}
	return err
}
