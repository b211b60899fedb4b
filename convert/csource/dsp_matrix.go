package csource

import (
	"slices"

	"github.com/go-qat/qat/integer"
)

// A dspMatrix multiplies by two pixels at a time. Their windows are first widened to columns of
// 16-bit pairs, which take turns in the workspace.
type dspMatrix struct {
	tiled
	stack
}

// bytewise returns the layer with a channel for each byte of its input, as its windows are read.
func (m dspMatrix) bytewise() weighted {
	w := m.weighted
	w.in = []int{w.in[0], w.in[1], w.in[2] * w.Inputs[0].Type.Bytes()}
	return w
}

// pairs returns the indices of the weights that go with each word of a column. SXTB16 makes the pairs
// 0, 2 and 1, 3 of four bytes, and halves are paired as they lie. What is left of the runs follows in order.
func (m dspMatrix) pairs() (pairs [][2]int) {
	var rest []int
	r := m.reader("")
	for run := range r.Runs {
		k, end := run*r.Run, (run+1)*r.Run
		for ; m.wide() && k+2 <= end; k += 2 {
			pairs = append(pairs, [2]int{k, k + 1})
		}
		for ; k+4 <= end; k += 4 {
			pairs = append(pairs, [2]int{k, k + 2}, [2]int{k + 1, k + 3})
		}
		for ; k < end; k++ {
			rest = append(rest, k)
		}
	}
	return append(pairs, inPairs(rest)...)
}

// columnBytes returns the size of two columns.
func (w weighted) columnBytes() int { return 8 * ((w.depth() + 1) / 2) }

// patchOffset returns the place of a patch in the workspace, after the columns and their totals.
func (m dspMatrix) patchOffset() int { return m.columnBytes() + 8*int(m.stack/4) }

func (m dspMatrix) workspace() int { return m.patchOffset() + m.bytewise().reader("").patchBytes() }

// streaks returns the number of rows of pixels whose windows are all inside the input and evenly spaced, and
// their length. A kernel then goes along a row by itself. There are none if an odd last pixel would cost much.
func (m dspMatrix) streaks() (rows, pixels int) {
	const longRow = 32
	r := m.reader("")
	switch {
	case r.Dense():
		return 1, r.Pixels
	case r.Inside == "" && (m.out[1]%2 == 0 || m.out[1] > longRow):
		return m.out[0], m.out[1]
	}
	return 0, 0
}

func (m dspMatrix) define(f *file, id string) {
	m.tiled = m.straightened(m.scale(0))
	array(f, codeType(integer.Int32), id+"_constants", m.stream(m.tiled, m.pairs()))
	f.code += driverBytes
	rows, pixels := m.streaks()
	if rows > 0 {
		f.define("%s", f.render("cortex-m4/streaks", map[string]any{
			"Reader": m.reader(id), "Type": m.Output.Type, "Rows": rows, "Pixels": pixels, "Odd": pixels%2 == 1,
			"Multiply": f.kernel(id+"_multiply", m.assembleStreak()),
		}))
		return
	}
	r := f.defineReader(id, m.bytewise())
	f.define("%s", f.render("cortex-m4/matrix", map[string]any{
		"Reader": r, "Patch": m.patchOffset(), "Type": m.Output.Type, "Whole": m.wholeTiles(),
		"Widen":    f.kernel(id+"_widen", m.assembleWiden(r)),
		"Multiply": f.kernel(id+"_multiply", m.assemble()),
	}))
}

// driverBytes is the most that the C around a layer's kernels takes.
const driverBytes = 400

// assemble returns the kernel for the two columns at its inputs.
func (m dspMatrix) assemble() *assembly {
	a := new(assembly)
	a.start(m.tiled, m.columnBytes())
	m.multiplyColumns(a)
	a.leave()
	return a
}

// assembleStreak returns the kernel for a count of pairs of pixels. Its inputs are two pointers:
// to the first window, and to the workspace.
func (m dspMatrix) assembleStreak() *assembly {
	const (
		savedWindow = frameBytes + 4*iota
		savedPixel
		savedConstants
		savedCount
		frame
	)
	const temp register = 4
	a, r := new(assembly), m.bytewise().reader("")
	a.enter(frame)
	a.saveScaling(m.tiled)
	a.save(constants, savedConstants)
	a.save(outputs, savedPixel)
	a.next(inputs, outputs, temp)
	a.save(outputs, savedWindow)
	a.save(temp, savedInputs)
	a.add(temp, temp, m.columnBytes())
	a.save(temp, savedInputsEnd)
	_, pixels := m.streaks()
	done := a.often(float64(pixels / 2))
	a.op("5:")
	a.save(count, savedCount)
	a.load(inputs, savedWindow)
	for pixel := range 2 {
		a.load(outputs, savedInputs)
		a.add(outputs, outputs, 4*pixel)
		passed := r.Run
		if r.Runs > 1 {
			passed = r.Runs * r.Apart
			a.set(count, r.Apart-r.Run)
		}
		m.widen(a, r)
		a.add(inputs, inputs, r.Stride[1]*r.In[2]-passed)
	}
	a.save(inputs, savedWindow)
	a.load(outputs, savedPixel)
	a.load(constants, savedConstants)
	a.load(inputs, savedInputs)
	a.save(outputs, savedOutputs)
	a.add(temp, outputs, m.wholeTiles())
	a.save(temp, savedOutputsEnd)
	a.add(outputs, outputs, 2*m.out[2]*m.Output.Type.Bytes())
	a.save(outputs, savedPixel)
	if m.stack == 4 {
		a.load(count, savedInputsEnd)
	}
	m.multiplyColumns(a)
	a.load(count, savedCount)
	a.op("subs %v, #1", count)
	a.op("bne 5b")
	done()
	a.leave()
	return a
}

// multiplyColumns stores the codes of two pixels. For a stack of four, count must hold the end of their columns.
func (m dspMatrix) multiplyColumns(a *assembly) {
	unroll := 12
	sums, spare := [][]register{{2, 3}, {4, 5}, {6, 7}, {8, 9}}, []register{10, 11, 12, 13}
	x, w := spare[:2], spare[2:]
	end := spare[0]
	if m.stack == 4 { // the totals follow the columns, and a register is free to hold their address
		end, unroll = spare[3], 2*unroll // the longer loop wins back the time of the totals
		for p, total := range sums[1] {
			a.op("ldr %v, [%v, #%d]", total, count, 4*p)
			a.saveTotal(total, p)
		}
	}
	m.eachTile(a, m.tiled, sums, spare, func(sums [][]register) {
		held := m.begin(a, m.tiled, sums, spare)
		if m.stack == 4 {
			a.load(end, savedInputsEnd)
		}
		step := func() {
			a.next(inputs, x...)
			if m.stack == 1 { // unpacking takes the register of the second word
				for two := range slices.Chunk(sums, 2) {
					a.next(constants, w[0])
					m.multiply(a, two, x, w, w[1], held)
				}
			} else {
				a.next(constants, w[:m.pairWords(len(sums))]...)
				m.multiply(a, sums, x, w, none, held)
			}
			held = underWay
		}
		a.repeat(m.columnBytes()/8, unroll, step, func() {
			if m.stack != 4 {
				a.load(end, savedInputsEnd)
			}
			a.op("cmp %v, %v", inputs, end)
		})
	})
}
