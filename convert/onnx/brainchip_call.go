package onnx

import (
	"slices"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// fused adds a node of the domain, and defines its operator if that is new. Its
// result's channels have so many codes to a unit.
func (g *graph) fused(o operator, scales []float32, attributes []message, inputs ...string) string {
	return g.fusedAs(g.unique(g.scope+"/"+o.base), o, scales, attributes, inputs...)
}

func (g *graph) fusedAs(output string, o operator, scales []float32, attributes []message, inputs ...string) string {
	if !slices.ContainsFunc(g.operators, func(other operator) bool { return other.name() == o.name() }) {
		g.operators = append(g.operators, o)
	}
	attributes = append(attributes, floatsAttribute("scale", scales...),
		intsAttribute("zero_point", slices.Repeat([]int{o.zero}, len(scales))...))
	g.nodes = append(g.nodes, nodeProto(o.name(), output, inputs, attributes).AddText(wire.NodeDomain, Domain))
	return output
}

// The integers of a fused convolution or dense layer, with an entry for each
// output channel in all but the kernel.
type fusedWeights struct {
	shape         []int // output channels first
	kernel        []int8
	bias, ceiling []int32
	multipliers   []uint8
	divisors      []float32
	pad           [2][2]int
	fill          int32 // what an input convolution pads with
}

// inputs returns the constants that follow a node's operand, in QuantizeML's order.
func (w *fusedWeights) inputs(g *graph, o operator) (names []string) {
	perChannel := []int{1, w.shape[0], 1, 1}[:len(w.shape)]
	if o.base == baseInputConv {
		names = append(names, g.constant(wire.Int32, w.shape[1:2], slices.Repeat([]int32{w.fill}, w.shape[1])))
	}
	names = append(names, g.constant(wire.Int8, w.shape, w.kernel))
	if o.biased {
		names = append(names, g.constant(wire.Int32, w.shape[:1], w.bias))
	}
	if o.base != baseDense {
		names = append(names, g.list(pads(append([][2]int{{}, {}}, w.pad[:]...))...))
	}
	if o.clipped {
		names = append(names, g.constant(wire.Int32, perChannel, w.ceiling))
	}
	if o.scaled {
		names = append(names, g.constant(wire.Uint8, perChannel, w.multipliers),
			g.constant(wire.Float, perChannel, w.divisors))
	}
	return names
}

func poolAttributes(size, stride [2]int, pad [2][2]int) []message {
	return []message{
		intsAttribute("pool_size", size[:]...), intsAttribute("pool_strides", stride[:]...),
		intsAttribute("pool_pads", pads(pad[:])...),
	}
}
