package csource

import "github.com/go-qat/qat/integer"

// A dspMatrix multiplies by two pixels at a time. Their windows are first widened to columns of
// 16-bit pairs, which take turns in the workspace.
type dspMatrix struct {
	tiled
	stack
}

// pairs returns the indices of the weights that go with each word of a column. SXTB16 makes the pairs
// 0, 2 and 1, 3 of four bytes. What is left of the runs follows in order.
func (r reader) pairs() (pairs [][2]int) {
	var rest []int
	for run := range r.Runs {
		k, end := run*r.Run, (run+1)*r.Run
		for ; k+4 <= end; k += 4 {
			pairs = append(pairs, [2]int{k, k + 2}, [2]int{k + 1, k + 3})
		}
		for ; k < end; k++ {
			rest = append(rest, k)
		}
	}
	for rest = append(rest, none); len(rest) >= 2; rest = rest[2:] {
		pairs = append(pairs, [2]int(rest))
	}
	return pairs
}

// columnBytes returns the size of two columns.
func (w weighted) columnBytes() int { return 8 * ((w.depth() + 1) / 2) }

// patchOffset returns the place of a patch in the workspace, after the columns and their totals.
func (m dspMatrix) patchOffset() int { return m.columnBytes() + 8*int(m.stack/4) }

func (m dspMatrix) workspace() int { return m.patchOffset() + m.reader("").patchBytes() }

func (m dspMatrix) define(f *file, id string) {
	r := f.defineReader(id, m.weighted)
	array(f, codeType(integer.Int32), id+"_constants", m.stream(m.tiled, r.pairs()))
	f.code += driverBytes
	f.define("%s", f.render("cortex-m4/matrix", map[string]any{
		"Reader": r, "Patch": m.patchOffset(),
		"Widen":    f.kernel(id+"_widen", m.widen(r)),
		"Multiply": f.kernel(id+"_multiply", m.assemble()),
	}))
}

// driverBytes is the most that the C around a layer's kernels takes.
const driverBytes = 400

func (m dspMatrix) assemble() *assembly {
	const unroll = 12
	a := new(assembly)
	sums, spare := [][]register{{2, 3}, {4, 5}, {6, 7}, {8, 9}}, []register{10, 11, 12, 13}
	x, w := spare[:2], spare[2:][:m.pairWords()]
	a.start(m.tiled, m.columnBytes())
	end := spare[0]
	if m.stack == 4 { // the totals follow the columns, and a register is free to hold their address
		end = spare[3]
		for p, total := range sums[1] {
			a.op("ldr %v, [%v, #%d]", total, count, 4*p)
			a.saveTotal(total, p)
		}
	}
	a.op("1:")
	empty := m.begin(a, sums)
	if m.stack == 4 {
		a.load(end, savedInputsEnd)
	}
	a.repeat(m.columnBytes()/8, unroll, func(first bool) {
		a.next(inputs, x...)
		a.next(constants, w...)
		m.multiply(a, sums, x, w, spare[3], first && empty)
	}, func() {
		if m.stack != 4 {
			a.load(end, savedInputsEnd)
		}
		a.op("cmp %v, %v", inputs, end)
	})
	m.finish(a, m.tiled, sums, spare)
	return a
}

// widen returns a kernel that makes every other word at its outputs a column, in the order of
// [reader.pairs]. Its count is the distance between the runs.
func (m dspMatrix) widen(r reader) *assembly {
	const unroll = 12
	const rest, temp, turn, runs, total, ones register = 1, 12, 13, 7, 8, 9
	a, words, totals := new(assembly), []register{4, 5, 6}, m.stack == 4
	quads, singles := r.Run/4, r.Run%4
	widen := func(n int) {
		for ; n > 0; n -= len(words) {
			batch := words[:min(n, len(words))]
			for _, word := range batch {
				a.next(inputs, word)
			}
			for _, word := range batch {
				a.op("sxtb16 %v, %v", temp, word)
				a.op("sxtb16 %[1]v, %[1]v, ror #8", word)
				for _, pair := range []register{temp, word} {
					a.op("str %v, [%v], #8", pair, outputs)
					if totals {
						a.dot(total, pair, ones, false)
					}
				}
			}
		}
	}
	run := func(index int) {
		a.loop(turn, quads/unroll, 2, func() { widen(unroll) })
		widen(quads % unroll)
		for i := index * singles; i < (index+1)*singles; i++ {
			a.op("ldrsb %v, [%v], #1", temp, inputs)
			a.op("strh %v, [%v, #%d]", temp, rest, i/2*8+i%2*2)
			if totals {
				a.op("add %v, %v", total, temp)
			}
		}
		if r.Runs > 1 {
			a.op("add %v, %v", inputs, count)
		}
	}
	// An odd number of halves at the end of a run shifts the next one's, so such runs go two at a time.
	together := 1 + singles%2
	if r.Runs*(quads+singles) <= unroll {
		together = r.Runs
	}
	highest := words[2]
	if totals {
		highest = ones
	} else if r.Runs >= 2*together {
		highest = runs
	}
	a.op("push {r4-%v, lr}", highest)
	if totals {
		a.op("mov %v, #0", total)
		a.op("mov %v, #0x00010001", ones)
	}
	if singles > 0 {
		a.add(rest, outputs, 16*quads*r.Runs)
	}
	if r.Runs > 1 {
		a.add(count, count, -r.Run)
	}
	a.loop(runs, r.Runs/together, 1, func() {
		for i := range together {
			run(i)
		}
		if together < r.Runs {
			a.add(rest, rest, 4*together*singles)
		}
	})
	if r.Runs%together > 0 {
		run(0)
	}
	if totals {
		a.add(outputs, outputs, m.columnBytes()-16*quads*r.Runs)
		a.op("str %v, [%v]", total, outputs)
	}
	a.op("pop {r4-%v, pc}", highest)
	return a
}
