package csource

import (
	"maps"
	"math"
	"slices"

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
	times := make([]Time, len(m.Layers))
	m4, m55 := CortexM4.Work(m), CortexM55.Work(m)
	for i := range times {
		times[i] = Time{CortexM4.time(m4[i]), CortexM55.time(m55[i])}
	}
	return times
}

// Work counts, by name, the things that a layer's time grows with, such as the turns of each of its kernel's loops.
// A time is the sum of each count times its rate. The names change with the kernels.
type Work map[string]float64

// Work returns that of each layer of a valid model on the processor, in their order. A copy that the export
// adds counts for the layer after it, and the copy of a next state for the layer that makes it.
func (p Processor) Work(m *integer.Model) []Work {
	if len(m.Layers) == 0 {
		return nil
	}
	all, byOutput := make([]Work, len(m.Layers)), map[*integer.Tensor]Work{}
	for i, l := range m.Layers { // staging copies the layers, and keeps their outputs
		all[i] = Work{}
		byOutput[l.Output] = all[i]
	}
	f, plan := newFile(m, Options{}, true), layOut(staged(m))
	t := tally{f, p, all[len(all)-1], "", 1}
	for i, s := range m.States {
		own := t
		if byOutput[s.Output] != nil {
			own.work = byOutput[s.Output]
		}
		own.when(plan.commits(i)).copy(s.Input.Bytes())
	}
	turnTo := func(y *integer.Tensor) {
		if byOutput[y] != nil {
			t.work = byOutput[y]
		}
	}
	for _, pass := range slices.Backward(plan.passes) {
		if pass.chain == nil {
			turnTo(pass.layers[0].Output)
			t.layer(pass.layers[0])
			continue
		}
		layers := pass.layers
		for _, s := range slices.Backward(pass.stages) {
			if s.band != nil {
				turnTo(layers[len(layers)-1].Output)
				layers = layers[:len(layers)-1]
			}
			t.stage(s, s.band == nil || s == pass.last(), plan.bits(s.tensor))
		}
	}
	return all
}

// time returns the cycles or the instructions that some work takes, as the processor's rates have it.
func (p Processor) time(w Work) int {
	var total float64
	for _, name := range slices.Sorted(maps.Keys(w)) {
		total += w[name] * p.rates[name]
	}
	return int(math.Round(total))
}

// A tally adds to a layer's work, for one of its kernels.
type tally struct {
	file      *file
	processor Processor
	work      Work
	kernel    string
	runs      float64
}

// of returns the tally of another kernel.
func (t tally) of(kernel string) tally {
	t.kernel = kernel
	return t
}

// typed is like of, for a kernel that differs for codes of more than a byte.
func (t tally) typed(kernel string, x *integer.Tensor) tally {
	if x.Type != integer.Int8 {
		kernel = "wide " + kernel
	}
	return t.of(kernel)
}

// times returns the tally of something that happens n times as often.
func (t tally) times(n int) tally {
	t.runs *= float64(n)
	return t
}

// when returns a tally that counts only if the condition holds.
func (t tally) when(condition bool) tally {
	if !condition {
		t.runs = 0
	}
	return t
}

func (t tally) add(name string, n int) { t.addShare(name, float64(n)) }

func (t tally) addShare(name string, n float64) {
	if n*t.runs != 0 {
		t.work[t.kernel+": "+name] += n * t.runs
	}
}

// assembly adds a call of a kernel that has counted itself.
func (t tally) assembly(c cost) {
	t = t.of("assembly")
	t.addShare("instructions", c.instructions)
	t.addShare("cycles of waiting for memory", c.waits)
	t.addShare("jumps", c.jumps)
}

// copy adds a call of move_down.
func (t tally) copy(bytes int) {
	t = t.of("copy")
	t.add("calls", 1)
	t.add("vectors", ceilDiv(bytes, 16))
	t.add("four words", bytes/16)
	t.add("words", bytes%16/4)
	t.add("bytes", bytes%4)
	for _, part := range []int{bytes / 16, bytes % 16 / 4, bytes % 4} {
		t.add("loops", min(part, 1))
	}
}

// fill adds a call of memset.
func (t tally) fill(bytes int) {
	t = t.of("memset")
	t.add("calls", 1)
	t.add("four words", bytes/16)
	t.add("words", bytes%16/4)
	t.add("bytes", bytes%4)
}

// A sight is how many windows show so many rows and columns of taps that miss the padding.
type sight struct{ windows, rows, columns int }

// sights returns those of all the windows of a layer.
func sights(w integer.Window, in, out []int) (all []sight) {
	var windows [2][]int // on each axis, by the number of visible taps
	for axis := range windows {
		windows[axis] = make([]int, w.Size[axis]+1)
		for i := range out[axis] {
			windows[axis][visibleTaps(w, axis, i, in[axis])]++
		}
	}
	for rows, down := range windows[0] {
		for columns, across := range windows[1] {
			if down*across > 0 {
				all = append(all, sight{down * across, rows, columns})
			}
		}
	}
	return all
}

// visibleTaps returns the number of taps of window i that lie on an axis of n codes.
func visibleTaps(w integer.Window, axis, i, n int) (taps int) {
	for tap := range w.Size[axis] {
		at := i*w.Stride[axis] + tap*w.Dilation[axis] - w.Pad[axis][0]
		if at >= 0 && at < n {
			taps++
		}
	}
	return taps
}

// hidden returns the rows and columns of the window that are padding, which the C steps over.
func (s sight) hidden(w integer.Window) int { return w.Size[0] - s.rows + w.Size[1] - s.columns }
