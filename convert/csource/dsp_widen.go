package csource

// assembleWiden returns a kernel that makes one column. Its count is the distance between the runs.
func (m dspMatrix) assembleWiden(r reader) *assembly {
	a, highest := new(assembly), m.widen(new(assembly), r)
	a.op("push {r4-%v, lr}", highest)
	if r.Runs > 1 {
		a.add(count, count, -r.Run)
	}
	m.widen(a, r)
	a.op("pop {r4-%v, pc}", highest)
	return a
}

// widen makes every other word at the outputs a column, in the order of [dspMatrix.pairs]. The count is
// the gap between the runs. It returns the highest register below r12 that it changes.
func (m dspMatrix) widen(a *assembly, r reader) register {
	const unroll = 12
	const rest, temp, turn, runs, total, ones register = 1, 12, 13, 7, 8, 9
	words, totals := []register{4, 5, 6}, m.stack == 4
	bytes := m.Inputs[0].Type.Bytes()
	quads, singles := r.Run/4, r.Run%4/bytes // a quad is four bytes
	paired := 16 / bytes * quads * r.Runs    // the bytes of the columns that the quads fill
	widen := func(n int) {
		for ; n > 0; n -= len(words) {
			batch := words[:min(n, len(words))]
			for _, word := range batch {
				a.next(inputs, word)
			}
			for _, word := range batch {
				if m.wide() {
					a.op("str %v, [%v], #8", word, outputs)
					continue
				}
				a.op("sxtb16 %v, %v", temp, word)
				a.op("sxtb16 %[1]v, %[1]v, ror #8", word)
				for _, pair := range []register{temp, word} {
					a.op("str %v, [%v], #8", pair, outputs)
					if totals {
						a.dot(total, pair, ones, total)
					}
				}
			}
		}
	}
	run := func(index int) {
		a.loop(turn, quads/unroll, 2, func() { widen(unroll) })
		widen(quads % unroll)
		for i := index * singles; i < (index+1)*singles; i++ {
			a.op("ldrs%c %v, [%v], #%d", "bh"[bytes-1], temp, inputs, bytes)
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
	if totals {
		a.op("mov %v, #0", total)
		a.op("mov %v, #0x00010001", ones)
	}
	if singles > 0 {
		a.add(rest, outputs, paired)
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
		a.add(outputs, outputs, m.columnBytes()-paired)
		a.op("str %v, [%v]", total, outputs)
	}
	return highest
}
