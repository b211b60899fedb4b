package graph

import (
	"errors"
	"fmt"

	"github.com/go-qat/qat/quantizers"
)

// A Deployment is every format of a calibrated plan, as its target fixes them.
type Deployment struct {
	Formats  map[*Value]quantizers.Format
	Sums     map[*Block]quantizers.Sum
	Products map[*Block]quantizers.Rescale
}

// Deploy fixes the formats in the order that the blocks run. It does not change the plan.
func (p *Plan) Deploy() (*Deployment, error) {
	if !p.Calibrated() {
		return nil, errors.New("the model is not quantized and calibrated")
	}
	d := &Deployment{map[*Value]quantizers.Format{}, map[*Block]quantizers.Sum{}, map[*Block]quantizers.Rescale{}}
	scales := map[*quantizers.OutputQuantizer]float32{}
	for _, b := range p.Blocks {
		out := b.Output.Format(p.Target)
		if scale, ok := scales[b.Output]; ok {
			out.Scale = scale
		}
		out = out.Clamp(b.Clamp.Min, b.Clamp.Max)

		var err error
		switch op := b.Op.(type) {
		case Add:
			weight := op.Weight()
			out.Scale /= weight
			var sum quantizers.Sum
			x, y := d.Formats[b.In[0]], d.Formats[b.In[1]]
			if op.Subtract {
				sum, out.Scale, err = quantizers.Difference(p.Target, x, y, out)
			} else {
				sum, out.Scale, err = p.Target.Sum(x, y, out)
			}
			out.Scale *= weight
			d.Sums[b] = sum
		case Mul:
			d.Products[b], out.Scale, err = p.Target.Product(d.Formats[b.In[0]], d.Formats[b.In[1]], out)
		}
		if err != nil {
			return nil, fmt.Errorf("layer %q: %w", b.Name(), err)
		}
		d.Formats[b.Out], scales[b.Output] = out.Clamp(b.Clamp.Min, b.Clamp.Max), out.Scale
	}
	return d, nil
}

// Settle gives each output quantizer the very step that it is deployed with.
func (p *Plan) Settle() error {
	d, err := p.Deploy()
	if err != nil {
		return err
	}
	for _, b := range p.Blocks {
		b.Output.Step = d.Formats[b.Out].Scale
	}
	return nil
}

// Weight returns the factor of the first operand.
func (a Add) Weight() float32 {
	if a.Average {
		return 0.5
	}
	return 1
}
