package csource

import "github.com/go-qat/qat/integer"

// A dspVector multiplies by one vector, which it reads where it lies.
type dspVector struct {
	tiled
	stack
}

func (dspVector) workspace() int { return 0 }

func (v dspVector) define(f *file, id string) {
	array(f, codeType(integer.Int32), id+"_constants", v.stream(v.tiled, wordPairs(0, v.depth())))
	f.define("%s", f.render("cortex-m4/vector", map[string]any{
		"ID": id, "Channels": v.out[2], "Multiply": f.kernel(id+"_multiply", v.assemble()),
	}))
}

func (v dspVector) assemble() *assembly {
	const unroll = 8
	const even, odd, spare, end register = 2, 3, 12, 13
	a, n := new(assembly), v.pairWords()
	sums, w := [][]register{{4}, {5}, {6}, {7}}, []register{8, 9, 10, 11}
	quad := func(first bool) {
		a.next(constants, w[:2*n]...)
		a.op("sxtb16 %v, %v", even, odd)
		a.op("sxtb16 %[1]v, %[1]v, ror #8", odd)
		v.multiply(a, sums, []register{even}, w[:n], spare, first)
		v.multiply(a, sums, []register{odd}, w[n:], spare, false)
	}
	a.start(v.tiled, v.depth()&^3)
	a.op("mov %v, %v", end, count)
	if v.stack == 4 {
		v.total(a, end)
	}
	a.op("1:")
	empty := v.begin(a, sums)
	a.repeat(v.depth()/4, unroll, func(first bool) {
		a.next(inputs, odd)
		quad(first && empty)
	}, func() { a.op("cmp %v, %v", inputs, end) })
	if v.depth()%4 > 0 {
		a.op("ldr %v, [%v, #%d]", odd, inputs, v.depth()%4-4)
		quad(false)
	}
	v.finish(a, v.tiled, sums, w)
	return a
}

// total adds up the inputs, whose whole words stop at end.
func (v dspVector) total(a *assembly, end register) {
	const total, word, zero register = 4, 5, 6
	a.op("movs %v, #0", zero)
	a.add(total, zero, -128*(v.depth()&^3))
	a.op("1:")
	a.next(inputs, word)
	a.op("eor %v, #0x80808080", word)
	a.op("usada8 %[1]v, %v, %v, %[1]v", total, word, zero)
	a.op("cmp %v, %v", inputs, end)
	a.op("bne 1b")
	for i := range v.depth() % 4 {
		a.op("ldrsb %v, [%v, #%d]", word, inputs, i)
		a.op("add %v, %v", total, word)
	}
	a.saveTotal(total, 0)
	a.load(inputs, savedInputs)
}
