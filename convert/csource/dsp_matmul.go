package csource

import (
	"fmt"

	"github.com/go-qat/qat/integer"
)

// A dspMatMul multiplies two rows by two columns at a time, with SMLALD, whose sums have 64 bits.
type dspMatMul struct {
	*integer.Layer
	*integer.MatMul
	rows, columns, depth int
}

// newDSPMatMul returns the kernel for a product of matrices, and whether it can compute that.
func newDSPMatMul(l *integer.Layer, op *integer.MatMul) (dspMatMul, bool) {
	y := l.Output
	m := dspMatMul{l, op, y.Shape[1], y.Shape[2], l.Inputs[0].Channels()}
	near := 2*max(m.depth, m.columns+1) <= maxOffset
	return m, near && m.depth >= 2 && op.Rescale.Shift >= 2 && base(y.Min, y.Max) == 0
}

// pairs returns those of the columns that one call takes.
func (m dspMatMul) pairs() int { return max(m.columns/2, 1) }

// multiply defines a function named id for a product of matrices.
func (f *file) multiply(id string, l *integer.Layer, op *integer.MatMul) {
	y := l.Output
	m, ok := newDSPMatMul(l, op)
	data := map[string]any{
		"ID": id, "Stack": y.Shape[0], "Rows": m.rows, "Columns": m.columns, "Depth": m.depth,
		"Rescale": op.Rescale, "Output": y, "Pairs": m.pairs(), "Odd": m.columns > 1 && m.columns%2 == 1,
	}
	if !ok || f.Model.Small {
		f.define("%s", f.render("portable/matrices", data))
		return
	}
	f.need(CortexM4.Name)
	f.define("#ifdef %s\n", CortexM4.Macro)
	f.condition = CortexM4.Name
	data["Multiply"] = f.kernel(fmt.Sprint(id, "_multiply"), m.assemble())
	f.extraBytes[CortexM4.Name] += f.code
	f.extraBytes[CortexM55.Name] += f.code
	f.condition, f.code = "", 0
	f.define("%s#else\n%s#endif\n", f.render("cortex-m4/matrices", data), f.render("portable/matrices", data))
}

// assemble returns the kernel for two rows at its inputs, and a count of pairs of columns at its constants.
// A single row or column stands for both.
func (m dspMatMul) assemble() *assembly {
	const unroll, savedCount = 16, savedOutputsEnd
	a, spare := new(assembly), []register{10, 11, 12, 13}
	below, beside := min(m.rows-1, 1), min(m.columns-1, 1)
	// A sum is in two registers, the low one first. Sum i is that of row i/2 and column i%2.
	sums := [][2]register{{2, 3}, {4, 5}, {6, 7}, {8, 9}}
	products := func(load, multiply string, bytes int) {
		for i, from := range []register{inputs, constants} {
			a.op("%s %v, [%v, #%d]", load, spare[2*i+1], from, 2*m.depth*[]int{below, beside}[i])
			a.op("%s %v, [%v], #%d", load, spare[2*i], from, bytes)
		}
		for i, sum := range sums {
			a.op("%s %v, %v, %v, %v", multiply, sum[0], sum[1], spare[i/2], spare[2+i%2])
		}
	}
	a.enter(frameBytes)
	a.save(inputs, savedInputs)
	a.save(outputs, savedOutputs)
	a.add(spare[0], inputs, 2*(m.depth&^1))
	a.save(spare[0], savedInputsEnd)
	done := a.often(float64(m.pairs()))
	a.op("1:")
	a.save(count, savedCount)
	for _, sum := range sums {
		a.op("movs %v, #0", sum[0])
		a.op("movs %v, #0", sum[1])
	}
	a.repeat(m.depth/2, unroll, func() { products("ldr", "smlald", 4) }, func() {
		a.load(spare[0], savedInputsEnd)
		a.op("cmp %v, %v", inputs, spare[0])
	})
	if m.depth%2 == 1 {
		products("ldrh", "smlalbb", 2)
	}
	y := inputs
	a.load(y, savedOutputs)
	a.op("movw %v, #%d", spare[0], m.Rescale.Multiplier)
	for i, sum := range sums {
		a.storeCode(integer.Int16, m.rescale(a, sum, spare), y, i/2*below*m.columns+i%2*beside)
	}
	a.add(y, y, 4)
	a.save(y, savedOutputs)
	a.add(constants, constants, 2*m.depth)
	a.load(inputs, savedInputs)
	a.load(count, savedCount)
	a.op("subs %v, #1", count)
	a.op("bne 1b")
	done()
	a.leave()
	return a
}

// rescale returns the register in which it leaves the code for a sum. The first spare one holds the multiplier.
func (m dspMatMul) rescale(a *assembly, sum [2]register, spare []register) register {
	multiplier, low, high := spare[0], spare[1], spare[2]
	half, _ := m.Rescale.Offsets()
	a.op("mov %v, #%d", low, uint32(half))
	a.op("mov %v, #%d", high, half>>32)
	a.op("umlal %v, %v, %v, %v", low, high, sum[0], multiplier)
	a.op("mla %[1]v, %v, %v, %[1]v", high, sum[1], multiplier)
	shift := m.Rescale.Shift - 32
	if shift < 0 {
		a.op("ssat %[1]v, #%d, %[1]v", high, m.Rescale.Shift)
		a.op("lsr %[1]v, %[1]v, #%d", low, m.Rescale.Shift)
		a.op("orr %v, %v, %s", high, low, shifted(high, -shift))
	}
	a.limit(m.Output.Min, m.Output.Max, high, max(shift, 0), low)
	return high
}
