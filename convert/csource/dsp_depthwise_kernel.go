package csource

import "slices"

// A stripKernel is the assembly for one strip, as it is being written.
type stripKernel struct {
	*assembly
	dspDepthwise
	visible              [2]int
	sums, weights, codes []register
	// A sum that has not started starts from seed, which is the sum that starts last, or from nothing.
	started []bool
	seed    register
}

// assemble returns the kernel for a strip. Its inputs are the pointers to its rows.
func (d dspDepthwise) assemble(s strip) *assembly {
	var free []register
	for r := range stripRegisters {
		free = append(free, count+register(r))
	}
	spare, n := free[s.pixels:], d.weightRegisters()
	k := stripKernel{new(assembly), d, s.visible, free[:s.pixels], spare[:n], spare[n:], make([]bool, s.pixels), none}
	if d.requantizer.straight {
		k.seed = k.sums[k.lastToStart()]
	}

	// The frame holds the distance from the outputs to each row. It shrinks by lag before each channel.
	rows, temp, step := d.Size[0], spare[0], d.multiplier()*d.Output.Type.Bytes()
	savedEnd, lag := 4*rows, step-d.Output.Type.Bytes()
	k.enter(savedEnd + 4)
	for row := range rows {
		k.op("ldr %v, [%v, #%d]", temp, inputs, 4*row)
		k.op("sub %v, %v", temp, outputs)
		k.add(temp, temp, lag)
		k.save(temp, 4*row)
	}
	k.add(temp, outputs, d.in[2]*step)
	k.save(temp, savedEnd)
	k.load(inputs, 0)
	done := k.often(float64(d.in[2]))
	k.op("1:")
	for row := range rows {
		if lag > 0 {
			k.add(inputs, inputs, -lag)
			k.save(inputs, 4*row)
		}
		k.op("add %v, %v", inputs, outputs)
		if row == 0 && k.seed != none {
			k.next(constants, k.seed)
		}
		for i, segment := range d.segments {
			k.multiply(segment, func() {
				if i == len(d.segments)-1 {
					k.load(inputs, 4*((row+1)%rows))
				}
			})
		}
	}
	end := spare[len(spare)-1]
	if d.requantizer.straight {
		k.load(end, savedEnd)
	}
	k.requantizeAll(d.requantizer, [][]register{k.sums}, func(int) int { return 0 }, spare)
	for pixel, code := range k.sums {
		k.storeCode(d.Output.Type, code, outputs, pixel*d.out[2])
	}
	if !d.requantizer.straight {
		k.load(end, savedEnd)
	}
	k.add(outputs, outputs, step)
	k.op("cmp %v, %v", outputs, end)
	k.op("bne 1b")
	done()
	k.leave()
	return k.assembly
}

// lastToStart returns the pixel whose first product comes last.
func (k stripKernel) lastToStart() int {
	var order []int
	for _, columns := range k.segments[0].columns {
		for pixel := range k.sums {
			if k.tapsAt(k.segments[0], pixel, columns) != [2]int{none, none} && !slices.Contains(order, pixel) {
				order = append(order, pixel)
			}
		}
	}
	return order[len(order)-1]
}

// multiply adds a segment's products to the sums. Loads come in runs, in which all but the first take one
// cycle, and loaded adds to the last run.
func (k stripKernel) multiply(s segment, loaded func()) {
	for _, word := range k.weights[:len(s.words)] {
		k.next(constants, word)
	}
	var needed [][2]int
	for _, columns := range s.columns {
		for i, column := range columns {
			reads := func(pixel int) bool { return k.tapsAt(s, pixel, [2]int{column, none})[0] != none }
			if !slices.ContainsFunc(count0(len(k.sums)), reads) {
				columns[i] = none
			}
		}
		if columns != [2]int{none, none} {
			needed = append(needed, columns)
		}
	}
	runs := slices.Collect(slices.Chunk(needed, len(k.codes)/2))
	for i, run := range runs {
		for j := range 2 * len(run) {
			column := run[j/2][j%2]
			if k.shows(column) {
				k.loadCode(k.Output.Type, k.codes[j], inputs, (column-k.visible[0])*k.in[2])
			}
		}
		if i == len(runs)-1 {
			loaded()
		}
		for j, columns := range run {
			k.multiplyPair(s, columns, k.codes[2*j:][:2])
		}
	}
}

func (k stripKernel) shows(column int) bool { return column >= k.visible[0] && column < k.visible[1] }

// multiplyPair adds the products with the codes of two columns.
func (k stripKernel) multiplyPair(s segment, columns [2]int, codes []register) {
	for i, column := range columns {
		if column != none && !k.shows(column) {
			k.op("movw %v, #%d", codes[i], uint16(k.Inputs[0].Zero))
		}
	}
	const halves = "bt"
	packed := slices.ContainsFunc(count0(len(k.sums)), func(pixel int) bool {
		taps := k.tapsAt(s, pixel, columns)
		return !slices.Contains(taps[:], none)
	})
	if packed {
		k.op("pkhbt %[1]v, %[1]v, %v, lsl #16", codes[0], codes[1])
	}
	for pixel, sum := range k.sums {
		taps, from := k.tapsAt(s, pixel, columns), sum
		if !k.started[pixel] {
			from = k.seed
		}
		i := slices.IndexFunc(taps[:], func(tap int) bool { return tap != none })
		if i < 0 {
			continue
		}
		k.started[pixel] = true
		if !slices.Contains(taps[:], none) {
			k.dot(sum, codes[0], k.weights[slices.Index(s.words, taps)], from)
			continue
		}
		word := slices.IndexFunc(s.words, func(word [2]int) bool { return slices.Contains(word[:], taps[i]) })
		half := halves[slices.Index(s.words[word][:], taps[i])]
		if from == none {
			k.op("smulb%c %v, %v, %v", half, sum, codes[i], k.weights[word])
		} else {
			k.op("smlab%c %v, %v, %v, %v", half, sum, codes[i], k.weights[word], from)
		}
	}
}
