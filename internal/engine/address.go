package engine

// An address is where a microkernel works once: the offsets of its source and its
// destination in memory. Some need a third, for a second source or for constants.
type address struct{ src, dst, third int }

// plus returns a + n×unit.
func (a address) plus(n int, unit address) address {
	return address{a.src + n*unit.src, a.dst + n*unit.dst, a.third + n*unit.third}
}

// addresses returns at(y, x) for y from top up to bottom, and x from 0 up to width.
func addresses(top, bottom, width int, at func(y, x int) address) []address {
	all := make([]address, 0, (bottom-top)*width)
	for y := top; y < bottom; y++ {
		for x := range width {
			all = append(all, at(y, x))
		}
	}
	return all
}

// A run is n adjacent elements. The first is at the address, and each is a unit after the last.
type run struct {
	address
	n    int
	unit address
}

func (r run) element(i int) address { return r.plus(i, r.unit) }

// runs joins those pixels of n elements that follow each other in memory.
func runs(pixels []address, n int, unit address) (all []run) {
	for _, pixel := range pixels {
		last := len(all) - 1
		if last >= 0 && all[last].element(all[last].n) == pixel {
			all[last].n += n
		} else {
			all = append(all, run{pixel, n, unit})
		}
	}
	return all
}

// cover returns the addresses at which a microkernel that takes width elements does all
// of the runs. The last in a run overlaps the one before. A shorter run is overrun.
func cover(all []run, width int) (covering []address) {
	for _, r := range all {
		for i := 0; i < r.n; i += width {
			covering = append(covering, r.element(max(min(i, r.n-width), 0)))
		}
	}
	return covering
}
