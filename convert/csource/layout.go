package csource

import (
	"math"
	"slices"

	"github.com/go-qat/qat/integer"
)

// This file chooses which layers run whole and which in chains.

const (
	longestChain = 12
	// A layout that nobody asked for may add this share to the time, and one that
	// keeps a budget with the ports outside the arena that share.
	freeSlowdown, apartSlowdown = 0.03, 0.1
)

// bandPixels are the sizes of band to try.
var bandPixels = []int{4, 12, 32, 128, 512}

// A load is the bytes that are in use at once.
type load struct {
	apart   int // with the inputs and outputs outside the arena
	inPlace int // with them in it
}

const unlimited = math.MaxInt / 2

func (l load) within(limit load) bool { return l.apart <= limit.apart && l.inPlace <= limit.inPlace }

// layOut returns the layout of a staged model.
//
// By default the workspaces are to fit in what the tensors alone would take, if that costs next to no time.
// A budget gets the fastest layout that keeps it, and a compact model without one the smallest.
func layOut(m *integer.Model) *layout {
	plain := newMemory(m, false)
	whole := plain.place(plain.whole)
	usual := plain.fastest(load{whole.apart.bytes, plain.barePeak() - alignment})
	if usual == nil || usual.cycles > (1+freeSlowdown)*whole.cycles {
		usual = whole
	}
	if !m.Compact && m.MaxRAM == 0 {
		return usual
	}
	memories := []*memory{plain}
	packed := newMemory(m, true)
	if len(packed.packed) > 0 {
		packed.workspaces, memories = plain.workspaces, append(memories, packed)
	}
	if m.MaxRAM > 0 {
		fitting := usual.keep(m.MaxRAM, memories)
		if fitting != nil {
			return fitting
		}
	}
	least := usual
	for _, memory := range memories {
		smallest := memory.place(memory.cheapest(load{unlimited, memory.leastPeak()}))
		if smallest.inPlace.bytes < least.inPlace.bytes {
			least = smallest
		}
	}
	return least
}

// keep returns l, or else the fastest layout, that keeps a budget of RAM, or nil if there is none.
// Where that is not much slower, it also keeps the budget with the ports outside the arena.
func (l *layout) keep(budget int, memories []*memory) *layout {
	find := func(limit load) *layout {
		found := l
		for i := 0; found == nil || !found.load().within(limit); i++ {
			if i == len(memories) {
				return nil
			}
			found = memories[i].fastest(limit)
		}
		return found
	}
	budget -= alignment - 1 + l.stateBytes()
	inPlace := find(load{unlimited, budget})
	both := find(load{budget - l.model.PortBytes(), budget})
	if both != nil && (inPlace == nil || both.cycles <= (1+apartSlowdown)*inPlace.cycles) {
		return both
	}
	return inPlace
}

// fastest returns the fastest layout within a limit, or nil. Placing can leave gaps, so it may
// have to aim lower.
func (m *memory) fastest(limit load) *layout {
	const tries = 8
	aim := limit
	for range tries {
		passes := m.cheapest(aim)
		if passes == nil {
			break
		}
		l := m.place(passes)
		if l.load().within(limit) {
			return l
		}
		peak := peakOf(passes)
		if l.apart.bytes > limit.apart {
			aim.apart = peak.apart - max(peak.apart/64, 1)
		}
		if l.inPlace.bytes > limit.inPlace {
			aim.inPlace = peak.inPlace - max(peak.inPlace/64, 1)
		}
	}
	return nil
}

func peakOf(passes []*pass) (peak load) {
	for _, p := range passes {
		peak = load{max(peak.apart, p.load.apart), max(peak.inPlace, p.load.inPlace)}
	}
	return peak
}

// barePeak returns the most that the tensors take together, if every layer runs whole.
func (m *memory) barePeak() (peak int) {
	for _, p := range m.whole {
		peak = max(peak, p.load.inPlace-p.workspace)
	}
	return peak
}

// cheapest returns the fastest passes whose loads are all within a limit, or nil.
func (m *memory) cheapest(limit load) []*pass {
	return m.partition(limit, func(before float64, p *pass) float64 {
		if !p.load.within(limit) {
			return math.Inf(1)
		}
		return before + p.cycles
	})
}

// leastPeak returns the least that any passes need, with the ports in the arena.
func (m *memory) leastPeak() int {
	peak := func(before float64, p *pass) float64 { return max(before, float64(p.load.inPlace)) }
	return peakOf(m.partition(load{}, peak)).inPlace
}

// partition returns the passes over all layers with the least cost, or nil if that is infinite.
// cost gives that of the layers up to the end of p, from that of those before it.
// Chains are tried only where a whole layer exceeds the limit.
func (m *memory) partition(limit load, cost func(before float64, p *pass) float64) []*pass {
	n := len(m.layers)
	costs, ending := slices.Repeat([]float64{math.Inf(1)}, n+1), make([]*pass, n+1)
	costs[0] = 0
	for first := range n {
		if math.IsInf(costs[first], 1) {
			continue
		}
		for _, p := range m.passesFrom(first, limit) {
			end, total := first+len(p.layers), cost(costs[first], p)
			if total < costs[end] {
				costs[end], ending[end] = total, p
			}
		}
	}
	passes := []*pass{}
	for end := n; end > 0; end -= len(ending[end].layers) {
		if ending[end] == nil {
			return nil
		}
		passes = append(passes, ending[end])
	}
	slices.Reverse(passes)
	return passes
}
