package csource

import "github.com/go-qat/qat/integer"

// A dspVector multiplies by one vector, which it reads where it lies.
type dspVector struct {
	tiled
	stack
}

func (dspVector) workspace() int { return 0 }

// chosen returns the form with the requantizer that it runs. Channels that share theirs take less flash as they are.
func (v dspVector) chosen() dspVector {
	if !v.shared() {
		v.tiled = v.straightened(v.scale(0))
	}
	return v
}

func (v dspVector) define(f *file, id string) {
	v = v.chosen()
	pairs := wordPairs(0, v.depth())
	for i := 0; v.wide() && i < len(pairs); i += 2 { // halves are paired as they lie
		pairs[i][1], pairs[i+1][0] = pairs[i+1][0], pairs[i][1]
	}
	array(f, codeType(integer.Int32), id+"_constants", v.stream(v.tiled, pairs))
	f.define("%s", f.render("cortex-m4/vector", map[string]any{
		"ID": id, "Type": v.Output.Type, "Whole": v.wholeTiles(), "Multiply": f.kernel(id+"_multiply", v.assemble()),
	}))
}

func (v dspVector) assemble() *assembly {
	const unroll = 8
	const even, odd, spare, end register = 2, 3, 12, 13
	a, w, bytes := new(assembly), []register{8, 9, 10, 11}, v.Output.Type.Bytes()
	a.start(v.tiled, bytes*(v.depth()&^3))
	a.op("mov %v, %v", end, count)
	if v.stack == 4 {
		v.total(a, end)
	}
	v.eachTile(a, v.tiled, [][]register{{4}, {5}, {6}, {7}}, w, func(sums [][]register) {
		n, start := v.pairWords(len(sums)), v.begin(a, v.tiled, sums, w)
		quad := func() {
			if v.wide() {
				a.next(inputs, even)
			}
			a.next(inputs, odd)
			a.next(constants, w[:2*n]...)
			if !v.wide() {
				a.op("sxtb16 %v, %v", even, odd)
				a.op("sxtb16 %[1]v, %[1]v, ror #8", odd)
			}
			v.multiply(a, sums, []register{even}, w[:n], spare, start)
			v.multiply(a, sums, []register{odd}, w[n:], spare, underWay)
			start = underWay
		}
		a.repeat(v.depth()/4, unroll, quad, func() { a.op("cmp %v, %v", inputs, end) })
		if v.depth()%4 > 0 {
			a.add(inputs, inputs, bytes*(v.depth()%4-4))
			quad()
		}
	})
	a.leave()
	return a
}

// total adds up the inputs, whose whole words stop at end.
func (v dspVector) total(a *assembly, end register) {
	const total, word, zero register = 4, 5, 6
	a.op("movs %v, #0", zero)
	a.add(total, zero, -128*(v.depth()&^3))
	done := a.often(float64(v.depth() / 4))
	a.op("1:")
	a.next(inputs, word)
	a.op("eor %v, #0x80808080", word)
	a.op("usada8 %[1]v, %v, %v, %[1]v", total, word, zero)
	a.op("cmp %v, %v", inputs, end)
	a.op("bne 1b")
	done()
	for i := range v.depth() % 4 {
		a.op("ldrsb %v, [%v, #%d]", word, inputs, i)
		a.op("add %v, %v", total, word)
	}
	a.saveTotal(total, 0)
	a.load(inputs, savedInputs)
}
