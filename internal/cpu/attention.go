package cpu

import (
	"github.com/go-qat/qat/internal/graph"
	"github.com/go-qat/qat/internal/kernel"
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// An attention works on one head at a time, and finds the weights anew for the
// gradient. It holds them with a row for each key, padded to whole vectors, so
// that the softmax of all queries goes a row at a time.
type attention struct {
	graph.Attention
	queries, keys, stride int
	depth, width          int // of one head's keys and values
	mask                  []int
	noise                 dropMasks

	// Each has a product for vectors of depth elements, and one for vectors of width.
	score   [2]*kernel.Product // (keys × n) by (n × queries)
	byQuery [2]*kernel.Product // (queries × keys) by (keys × n)
	byKey   [2]*kernel.Product // (keys × queries) by (queries × n)
}

func attentionRoutine(op graph.Attention, s *stage) routine {
	in := s.block.In
	a := &attention{
		Attention: op,
		queries:   in[0].Shape[0], keys: in[1].Shape[0],
		depth: in[0].Channels() / op.Heads, width: in[2].Channels() / op.Heads,
	}
	a.stride = (a.queries + 15) &^ 15
	if len(in) > 3 {
		a.mask = in[3].Shape
	}
	a.noise = s.newDropMasks(op.Rate, a.keys*a.stride, s.block.Out.Name)
	for i, n := range [2]int{a.depth, a.width} {
		all := n * op.Heads
		score := kernel.Strides{RowA: all, DepthA: 1, B: a.stride, C: a.stride}
		byQuery := kernel.Strides{RowA: 1, DepthA: a.stride, B: all, C: all}
		byKey := kernel.Strides{RowA: a.stride, DepthA: 1, B: all, C: all}
		a.score[i] = kernel.NewProduct(a.keys, n, a.stride, score)
		a.byQuery[i] = kernel.NewProduct(a.queries, a.keys, n, byQuery)
		a.byKey[i] = kernel.NewProduct(a.keys, a.queries, n, byKey)
	}
	heads := func(f func(c *call, head int, weights, seen []float32)) func(*call) {
		return func(c *call) {
			if len(c.dx) > 3 {
				clear(c.dx[3])
			}
			var seen []float32
			if a.Causal || a.mask != nil {
				seen = a.matrix(c)
			}
			for head := range op.Heads {
				if seen != nil && (head == 0 || a.mask != nil && a.mask[0] > 1) {
					a.see(seen, c, head)
				}
				mark := c.Mark()
				f(c, head, a.weights(c, head, seen), seen)
				c.Release(mark)
			}
		}
	}
	return routine{forward: heads(a.forward), backward: heads(a.backward), needsX: true}
}

func (a *attention) matrix(c *call) []float32 {
	return parallel.Borrow[float32](c.Scratch, a.keys*a.stride)
}

// see sets seen to 1 where a query sees a key, and else to 0.
func (a *attention) see(seen []float32, c *call, head int) {
	for key := range a.keys {
		row := seen[key*a.stride:][:a.stride]
		shapes.Fill(row, 1)
		if a.Causal {
			clear(row[:min(key, len(row))])
		}
		if a.mask == nil {
			continue
		}
		at, stride := head%a.mask[0]*a.mask[1]*a.mask[2]+key%a.mask[2], min(a.mask[1]-1, 1)*a.mask[2]
		for query := range a.queries {
			if c.x[3][at+query*stride] < 0.5 {
				row[query] = 0
			}
		}
	}
}

// against returns the product of each key's or value's row with each query's.
func (a *attention) against(kind int, rows, queries []float32, c *call) []float32 {
	n := [2]int{a.depth, a.width}[kind]
	result, flipped := a.matrix(c), parallel.Borrow[float32](c.Scratch, n*a.stride)
	clear(flipped)
	kernel.Transpose(flipped, a.stride, queries, n*a.Heads, a.queries, n)
	a.score[kind].Run(result, rows, flipped, false, c.Scratch)
	return result
}

// weights returns the softmax, over the keys, of one head's scores.
func (a *attention) weights(c *call, head int, seen []float32) []float32 {
	w := a.against(0, c.x[1][head*a.depth:], c.x[0][head*a.depth:], c)
	if seen != nil {
		hidden := a.matrix(c)
		kernel.Ramp(hidden, seen, 0x1p100, -0x1p100, graph.Unbounded.Min, 0)
		kernel.Add(w, w, hidden)
	}
	each := kernel.BorrowTable(c.Scratch, 3, a.stride)
	top := each.Row(2)
	copy(top, w)
	for at := a.stride; at < len(w); at += a.stride {
		kernel.Max(top, w[at:])
	}
	kernel.Scale(top, -1, top)
	shapes.Fill(each.Row(0), 1)
	each.Spread()
	kernel.Mix(w, w, w, each)
	kernel.Exp(w, 1, w)

	sums := a.total(w, c)
	each.Clear()
	for query, sum := range sums {
		each.Row(0)[query] = 1 / sum
	}
	each.Spread()
	kernel.Mix(w, w, w, each)
	if seen != nil && a.Blank {
		kernel.Multiply(w, w, seen)
	}
	return w
}

// total sums a matrix over the keys.
func (a *attention) total(w []float32, c *call) []float32 {
	sums := kernel.BorrowTable(c.Scratch, 3, a.stride)
	kernel.Moments(sums, w)
	return kernel.Total(sums, 1)
}

func (a *attention) forward(c *call, head int, w, _ []float32) {
	if a.Weights {
		kernel.Transpose(c.y[head*a.queries*a.keys:], a.keys, w, a.stride, a.keys, a.queries)
		return
	}
	factors := a.noise.draw(c.sample, head)
	if factors != nil {
		kernel.Multiply(w, w, factors)
	}
	a.byQuery[1].Run(c.y[head*a.width:], w, c.x[2][head*a.width:], false, c.Scratch)
}

func (a *attention) backward(c *call, head int, w, seen []float32) {
	var dw []float32
	if a.Weights {
		dw = a.matrix(c)
		clear(dw)
		clear(c.dx[2])
		kernel.Transpose(dw, a.stride, c.dy[head*a.queries*a.keys:], a.keys, a.queries, a.keys)
	} else {
		dy, kept := c.dy[head*a.width:], w
		dw = a.against(1, c.x[2][head*a.width:], dy, c)
		factors := a.noise.draw(c.sample, head)
		if factors != nil {
			kept = a.matrix(c)
			kernel.Multiply(kept, w, factors)
			kernel.Multiply(dw, dw, factors)
		}
		if c.dx[2] != nil {
			a.byKey[1].Run(c.dx[2][head*a.width:], kept, dy, false, c.Scratch)
		}
	}
	// The scores' gradient is w × dw − w × Σ w × dw.
	kernel.Multiply(dw, dw, w)
	each := kernel.BorrowTable(c.Scratch, 3, a.stride)
	shapes.Fill(each.Row(0), 1)
	kernel.Scale(each.Row(1), -1, a.total(dw, c))
	each.Spread()
	kernel.Mix(dw, dw, w, each)
	if seen != nil {
		kernel.Multiply(dw, dw, seen)
	}
	if c.dx[0] != nil {
		a.byQuery[0].Run(c.dx[0][head*a.depth:], dw, c.x[1][head*a.depth:], false, c.Scratch)
	}
	if c.dx[1] != nil {
		a.byKey[0].Run(c.dx[1][head*a.depth:], dw, c.x[0][head*a.depth:], false, c.Scratch)
	}
}
