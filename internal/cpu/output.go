package cpu

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// An output is one of a program's results. The loss is its reader.
type output struct {
	tensor *lazyTensor
	write  func(rows int) // copies it to Program.Outputs
	dy     []float32      // as the loss sets it
	share  *share         // nil if nothing reads dy
	seed   func()         // writes dy to the share
}

// newOutput returns the output that copies a tensor to y.
func (p *Program) newOutput(t *lazyTensor, y []float32, learns bool) *output {
	out := &output{tensor: t, write: t.copier(y), share: newShare(t, learns)}
	if p.Train {
		out.dy = p.floats(len(y))
	}
	size, shares := shapes.Size(t.shape[1:]), []*share{out.share}
	workers := func() int { return min(p.rows, p.rows*size/chunkElements+1, maxWorkers) }
	seed := func(worker int, _ *parallel.Scratch) {
		lo, hi := parallel.Split(p.rows, workers(), worker)
		beginShares(shares, worker, workers())
		out.share.write(out.dy[lo*size:hi*size], lo*size, worker)
	}
	out.seed = func() { parallel.For(workers(), seed) }
	return out
}

func (p *Program) applyLoss(loss Loss) {
	p.y, p.dy = p.y[:0], p.dy[:0]
	for i, out := range p.outputs {
		n := p.rows * p.plan.Outputs[i].Size()
		p.y, p.dy = append(p.y, p.Outputs[i][:n]), append(p.dy, out.dy[:n])
	}
	loss(p.y, p.dy)
	for _, out := range p.outputs {
		out.seed()
	}
}
