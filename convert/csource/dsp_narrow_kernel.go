package csource

import "slices"

// assemble returns the kernel for two neighbouring windows of a strip, which are four pixels.
func (n dspNarrow) assemble() *assembly {
	const savedSums = savedTotals // eight words, each with two sums of 16 bits
	a, segments := new(assembly), len(n.segments())
	sums, spare := [][]register{{2, 3}, {4, 5}, {6, 7}, {8, 9}}, []register{10, 11, 12, 13}
	slot := func(c, p int) int { return savedSums + 8*c + 4*p }
	a.enter(savedSums + 32)
	a.saveBounds(4 * n.columnWords())
	tilesDone := a.often(float64(len(n.tiles())))
	a.op("1:")
	if segments > 1 {
		a.op("movs %v, #0", count)
		for i := range 8 {
			a.save(count, savedSums+4*i)
		}
		a.op("b 3f")
		done := a.often(float64(segments - 1))
		a.op("2:")
		for i := range 8 {
			a.save(sums[i/2][i%2], savedSums+4*i)
		}
		done()
		a.op("3:")
	}
	segmentsDone := a.often(float64(segments))
	n.multiply(a, sums, spare)

	// Each sum is now 65536 × high + 16 × low. Taking 15 × low away leaves room to add up the segments.
	minus15, earlier := spare[3], spare[:3]
	a.op("mvn %v, #0xef00", minus15) // in units of 4096
	a.op("sub %v, #0xff", minus15)
	for i := range 8 {
		sum, before := sums[i/2][i%2], earlier[i%3]
		if segments == 1 {
			a.op("smlawb %[1]v, %v, %[1]v, %[1]v", sum, minus15)
			continue
		}
		for j := i; i%3 == 0 && j < min(i+3, 8); j++ {
			a.load(earlier[j%3], slot(j/2, j%2))
		}
		if i == 6 {
			a.load(earlier[2], savedInputsEnd)
		}
		a.op("add %v, %v", before, sum)
		a.op("smlawb %v, %v, %v, %v", sum, minus15, sum, before)
	}
	if segments > 1 {
		a.op("cmp %v, %v", inputs, earlier[2])
		a.op("bne 2b")
	}
	segmentsDone()
	n.finish(a, sums, spare, slot(3, 0))
	tilesDone()
	a.leave()
	return a
}

// multiply sums one segment. It leaves 16 times each channel's sum.
func (n dspNarrow) multiply(a *assembly, sums [][]register, spare []register) {
	x0, x1, w, temp := spare[0], spare[1], spare[2], spare[3]
	for _, channel := range sums {
		a.next(constants, channel[0])
	}
	started, stride := 0, n.Stride[1]
	for word := range 2 * n.part {
		for _, column := range n.columns() {
			a.next(constants, w)
			if column < stride {
				n.load(a, x0, column, word)
			} else {
				x0, x1 = x1, x0
			}
			n.load(a, x1, column+stride, word)
			for c, channel := range sums {
				if c%2 == 0 {
					a.op("sxtb16 %v, %v, ror #%d", temp, w, 8-4*c)
				} else {
					a.op("and %[1]v, %[1]v, #0x000f000f", temp)
				}
				a.dot(channel[1], x1, temp, channel[started])
				a.dot(channel[0], x0, temp, channel[0])
			}
			started = 1
		}
	}
	n.addTotals(a, spare[:2], spare[2:])
	a.add(inputs, inputs, 4*(2*n.part+1))
	for c := 0; c < tileChannels; c += 2 {
		for p, total := range spare[:2] {
			a.op("sub %v, %v", sums[c][p], sums[c+1][p])
			a.op("add %[1]v, %v, %[1]v, lsl #4", sums[c+1][p], total)
		}
	}
}

func (n dspNarrow) load(a *assembly, to register, column, word int) {
	a.op("ldr %v, [%v, #%d]", to, inputs, 4*(column*n.columnWords()+word))
}

// addTotals adds up the totals of each window's parts, which are times −128.
func (n dspNarrow) addTotals(a *assembly, totals, temps []register) {
	size, stride := n.Size[1], n.Stride[1]
	n.load(a, totals[0], 0, 2*n.part)
	n.load(a, totals[1], stride+size-1, 2*n.part)
	var between []int
	for column := 1; column < stride+size-1; column++ {
		if column < size || column >= stride {
			between = append(between, column)
		}
	}
	for columns := range slices.Chunk(between, len(temps)) {
		for i, column := range columns {
			n.load(a, temps[i], column, 2*n.part)
		}
		for i, column := range columns {
			if column < size {
				a.op("add %v, %v", totals[0], temps[i])
			}
			if column >= stride {
				a.op("add %v, %v", totals[1], temps[i])
			}
		}
	}
}

// finish stores the codes. The last channel's sums wait in the frame, which frees two registers.
func (n dspNarrow) finish(a *assembly, sums [][]register, spare []register, waiting int) {
	y, channels, lows := inputs, n.out[2], sums[3]
	bias, multiplier, offset, shift := spare[0], spare[1], spare[2], spare[3]
	partner := n.partner()[0]*n.out[1]*channels + n.partner()[1]*channels
	a.save(lows[0], waiting)
	a.save(lows[1], waiting+4)
	a.load(y, savedOutputs)
	for c := range n.width() {
		highs := sums[c%3]
		if c == 3 {
			a.load(highs[0], waiting)
			a.load(highs[1], waiting+4)
		}
		a.next(constants, spare...)
		for p, both := range highs { // the factor is the top half of shift
			a.op("smlabt %v, %v, %v, %v", lows[p], both, shift, bias)
			a.op("add %v, #0x8000", both)
			a.op("smlatt %[1]v, %[1]v, %v, %v", both, shift, bias)
		}
		for half, pixels := range [][]register{lows, highs} {
			at, far := half*partner+c, 0
			if at+channels > maxOffset {
				at, far = c, partner
			}
			a.add(y, y, far)
			for p, x := range pixels {
				a.rescale(n.requantizer, x, bias, multiplier, offset, shift)
				a.op("strb %v, [%v, #%d]", x, y, at+p*channels)
			}
			a.add(y, y, -far)
		}
	}
	a.nextTile(channels, y, spare[0])
}

// nextTile goes on from the tile whose outputs are at y to label 1, unless that was the last of so many
// channels. The last tile ends at the last channel.
func (a *assembly) nextTile(channels int, y, temp register) {
	if channels <= tileChannels {
		return
	}
	a.op("adds %v, #%d", y, tileChannels)
	a.load(temp, savedOutputsEnd)
	a.op("subs %[1]v, %[1]v, %v", temp, y)
	again := "bne"
	if channels%tileChannels != 0 {
		a.op("beq 4f")
		a.op("subs %v, #%d", temp, tileChannels)
		a.op("it lt")
		a.op("addlt %v, %v", y, temp)
		again = "b"
	}
	a.save(y, savedOutputs)
	a.load(inputs, savedInputs)
	a.op("%s 1b", again)
	a.op("4:")
}
