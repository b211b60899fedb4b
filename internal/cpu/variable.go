package cpu

import "github.com/go-qat/qat/internal/graph"

// A Variable is a slice that training changes, with its gradient.
type Variable struct {
	Name       string
	Data, Grad []float32
	// Param is nil for a quantizer's steps. Their Grad is that of their logarithm.
	Param *graph.Param

	shares [][]float32 // the gradients from its other uses
}

// learn returns where one use of a weight puts its gradient, or nil if the
// weight is absent or does not train.
func (p *Program) learn(layer string, w *graph.Param) []float32 {
	if w == nil || w.Frozen {
		return nil
	}
	return p.variable(layer+"/"+w.Name, w.Data, w)
}

// variable returns where one use of a slice puts its gradient, or nil outside training.
func (p *Program) variable(name string, data []float32, w *graph.Param) []float32 {
	if !p.Train || p.Sensitivity || len(data) == 0 {
		return nil
	}
	grad := p.floats(len(data))
	p.grads = append(p.grads, grad)
	if v, ok := p.variables[&data[0]]; ok {
		v.shares = append(v.shares, grad)
		return grad
	}
	v := &Variable{Name: name, Data: data, Grad: grad, Param: w}
	p.variables[&data[0]], p.Variables = v, append(p.Variables, v)
	return grad
}
