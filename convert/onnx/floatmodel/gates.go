package floatmodel

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/layers"
)

// Older opsets spell SiLU, hard SiLU and GELU as a tensor times a gate of itself.
// As one activation they are one table, which rounds once.

// A form says that a tensor is scale × function(source) + offset.
type form struct {
	source        layers.Tensor
	function      string // "" for none
	scale, offset float64
}

// erf stands for erf(x/√2). No layer has it, so only a GELU may use it up.
const erf = "erf"

func (x tensor) asForm() form {
	if x.form.source == nil {
		return form{source: x.Tensor, scale: 1}
	}
	return x.form
}

func (r *reader) erf() {
	x := r.tensor(0)
	f := x.asForm()
	if f.function != "" || f.offset != 0 || math.Abs(f.scale*math.Sqrt2-1) > 1e-6 {
		r.fail("want it as part of a GELU")
	}
	y := r.apply(&layers.Activation{Activation: erf}, x)
	y.form = form{f.source, erf, 1, 0}
	r.define(y)
}

// gate defines the product of x and a gate as an activation, if it is one.
func (r *reader) gate(x, gate tensor) bool {
	plain, g := x.asForm(), gate.asForm()
	name, scale := map[string]string{"sigmoid": "silu", "hard_sigmoid": "hard_silu", erf: "gelu"}[g.function], plain.scale*g.scale
	if g.function == erf {
		g.offset, scale = g.offset-g.scale, 2*scale
	}
	if name == "" || plain.source != g.source || x.last != gate.last || plain.function != "" || cmp.Or(plain.offset, g.offset) != 0 {
		return false
	}
	x.Tensor = plain.source
	r.define(r.scaled(r.apply(&layers.Activation{Activation: name}, x), scale, 0))
	return true
}

// scaled returns scale × x + offset.
func (r *reader) scaled(x tensor, scale, offset float64) tensor {
	f := x.asForm()
	if f.scale, f.offset = f.scale*scale, f.offset*scale+offset; f == (form{source: f.source, scale: 1}) {
		return tensor{Tensor: f.source, shape: x.shape, unbatched: x.unbatched, last: x.last}
	}
	y := r.apply(&layers.Rescaling{Scale: []float64{scale}, Offset: []float64{offset}}, x)
	y.form = f
	return y
}
