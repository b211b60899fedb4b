package losses

import (
	"slices"

	"github.com/go-qat/qat/internal/cpu"
	"github.com/go-qat/qat/internal/kernel"
)

// Behind returns the loss of the logits that a "softmax" or a "sigmoid" turns into
// the outputs that l measures. With any other activation it returns l.
func Behind(activation string, l Loss) Loss {
	builtin, ok := l.(*Builtin)
	if ok && activation == builtin.activation && builtin.fused != nil && !builtin.FromLogits {
		return builtin.fused
	}
	if activation != "softmax" && activation != "sigmoid" {
		return l
	}
	return &activated{activation: activation, loss: l}
}

// Activate sets dst to the "softmax" of each row of logits, or to their "sigmoid".
// With any other activation it copies them.
func Activate(activation string, dst, logits []float32, width int) {
	switch activation {
	case "softmax":
		for at := 0; at < len(logits); at += width {
			cpu.Softmax(dst[at:], logits[at:][:width])
		}
	case "sigmoid":
		for i, x := range logits {
			dst[i] = float32(sigmoid(float64(x)))
		}
	default:
		copy(dst, logits)
	}
}

// An activated loss applies an activation first.
type activated struct {
	activation string
	loss       Loss
	batch      Batch
}

func (a *activated) Measure(b *Batch) (float64, error) {
	p, width := slices.Grow(a.batch.Outputs[:0], len(b.Outputs))[:len(b.Outputs)], b.width()
	Activate(a.activation, p, b.Outputs, width)
	a.batch = *b
	a.batch.Outputs = p
	sum, err := a.loss.Measure(&a.batch)
	if a.activation == "sigmoid" {
		for i, v := range p {
			b.Gradient[i] *= v * (1 - v)
		}
		return sum, err
	}
	for at := 0; at < len(p); at += width {
		row, grad := p[at:][:width], b.Gradient[at:][:width]
		shared := kernel.Dot(grad, row)
		for i, v := range row {
			grad[i] = v * (grad[i] - shared)
		}
	}
	return sum, err
}
