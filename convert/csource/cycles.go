package csource

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/integer"
)

// A Time estimates how long some C takes, built by GCC at -O2.
type Time struct {
	// M4Cycles is the cycles of a Cortex-M4 without wait states.
	M4Cycles int `json:"m4_cycles"`
	// M55Instructions is the instructions of a Cortex-M55, many of which take two cycles and overlap by one.
	M55Instructions int `json:"m55_instructions"`
}

// Plus returns the time of both.
func (t Time) Plus(u Time) Time {
	return Time{t.M4Cycles + u.M4Cycles, t.M55Instructions + u.M55Instructions}
}

// Times estimates the time of each layer of a valid model, in their order.
func Times(m *integer.Model) []Time {
	byOutput := map[*integer.Tensor]Time{} // staging copies the layers, and keeps their outputs
	m4, m55 := CortexM4, CortexM55
	if m.Small {
		m4.specialize, m55.specialize = nil, nil
	}
	add := func(l, part *integer.Layer, runs int) {
		byOutput[l.Output] = Time{runs * m4.time(part), runs * m55.time(part)}
	}
	for _, p := range layOut(staged(m)).passes {
		if p.chain == nil {
			add(p.layers[0], p.layers[0], 1)
			continue
		}
		for i, b := range p.bands() {
			add(p.layers[i], b.Layer, b.count)
		}
	}
	times := make([]Time, len(m.Layers))
	for i, l := range m.Layers {
		times[i] = byOutput[l.Output]
	}
	return times
}

// typicalRates stand in for those of a kernel that has not been measured.
var typicalRates = effort{call: 100, code: 20, read: 2, product: 2}

// time returns the layer's cycles or instructions, as the processor's rates have it.
func (p Processor) time(l *integer.Layer) int {
	var total float64
	for kernel, e := range p.efforts(l) {
		rates := cmp.Or(p.rates[kernel], typicalRates).terms()
		for i, n := range e.terms() {
			total += n * rates[i]
		}
	}
	return int(math.Round(total))
}
