package csource

import (
	"cmp"
	"slices"

	"github.com/go-qat/qat/integer"
)

// alignment suits the widest value that lives in the arena.
const alignment = 4

// A memory knows when a model's tensors are alive, and the ways to run its layers.
// Tensors are known by their homes.
type memory struct {
	*integer.MemoryPlan
	model  *integer.Model
	layers []*integer.Layer // all but those that only reshape
	// born and lastRead hold indices of layers. Inputs are born before the first, and outputs read after the last.
	born, lastRead map[*integer.Tensor]int
	// packed has the bits of each code, for the tensors that take under a byte. Only chains can touch them.
	packed map[*integer.Tensor]int
	// kept has the index of the state in whose memory a tensor lies, outside any arena.
	kept map[*integer.Tensor]int

	workspaces map[workspaceKey]int
	whole      []*pass // of each layer alone
	chained    map[[2]int][]*pass
}

// A workspaceKey is a layer, and the codes that one run of it computes.
type workspaceKey struct {
	*integer.Layer
	codes int
}

// A pass is one layer that runs whole, or a chain.
type pass struct {
	layers []*integer.Layer
	*chain // nil if the layer runs whole
	// inputs are the whole tensors that it reads, and overwritten the one whose memory its output takes, if any.
	inputs              []*integer.Tensor
	output, overwritten *integer.Tensor
	workspace           int
	load                load
	cycles              float64
}

func newMemory(model *integer.Model, pack bool) *memory {
	m := &memory{
		MemoryPlan: model.PlanMemory(alignment), model: model,
		born: map[*integer.Tensor]int{}, lastRead: map[*integer.Tensor]int{}, packed: map[*integer.Tensor]int{},
		workspaces: map[workspaceKey]int{}, chained: map[[2]int][]*pass{}, kept: map[*integer.Tensor]int{},
	}
	for _, t := range model.Inputs {
		m.born[t], m.lastRead[t] = -1, 0
	}
	unbanded := map[*integer.Tensor]bool{}
	for _, l := range model.Layers {
		if _, ok := l.Op.(*integer.Reshape); ok {
			continue
		}
		// Fewer bands than this would save no memory.
		const leastBands = 4
		b := bandOf(l, bandPixels[0], 0)
		for _, t := range append(slices.Clip(l.Inputs), l.Output) {
			t = m.Home(t)
			m.lastRead[t] = len(m.layers)
			unbanded[t] = unbanded[t] || b == nil || b.count < leastBands || b.accumulates && t == m.Home(l.Output)
		}
		m.born[m.Home(l.Output)], m.layers = len(m.layers), append(m.layers, l)
	}
	for _, t := range model.Outputs {
		m.lastRead[m.Home(t)] = len(m.layers)
	}
	m.addStates()
	for t := range m.born {
		if pack && !m.isPort(t) && !m.isState(t) && !unbanded[t] && t.Bits() <= 4 {
			m.packed[t] = max((t.Bits()+1)&^1, 2)
		}
	}
	for i := range m.layers {
		m.whole = append(m.whole, m.newPass(i, i+1, nil))
	}
	return m
}

func (m *memory) isPort(t *integer.Tensor) bool {
	return slices.Contains(m.model.Inputs, t) || slices.Contains(m.model.Outputs, t)
}

// bits returns what each code of t takes in memory, if it is an int8.
func (m *memory) bits(t *integer.Tensor) int { return cmp.Or(m.packed[t], 8) }

func (m *memory) bytes(t *integer.Tensor) int { return aligned(ceilDiv(t.Bytes()*m.bits(t), 8)) }

// workspace returns the bytes that the kernel of a layer needs.
func workspace(l *integer.Layer) (bytes int) {
	for _, w := range weightedParts(l) {
		bytes = w.workspace()
	}
	if op, ok := l.Op.(*integer.Recurrent); ok {
		bytes += registerBytes(l, op)
	}
	if op, ok := l.Op.(*integer.Spectrogram); ok {
		bytes = 2 * 4 * spectrogramBuffer(op)
	}
	return bytes
}

// workspaceOf is [workspace] for l or for a band of it, and remembers the answer.
func (m *memory) workspaceOf(l, part *integer.Layer) int {
	key := workspaceKey{l, part.Output.Size()}
	bytes, ok := m.workspaces[key]
	if !ok {
		bytes = aligned(workspace(part))
		m.workspaces[key] = bytes
	}
	return bytes
}

// passesFrom returns the ways to run some layers, from the first on. It leaves out the
// chains of layers that each keep the limit when they run whole.
func (m *memory) passesFrom(first int, limit load) (all []*pass) {
	if m.unpacked(m.whole[first]) {
		all = append(all, m.whole[first])
	}
	needed, crowded := 0, false // needed is the last layer to read what the chain holds so far
	for end := first + 1; end <= min(first+longestChain, len(m.layers)); end++ {
		last := m.whole[end-1]
		crowded = crowded || !last.load.within(limit) || !m.unpacked(last)
		if crowded && needed < end {
			all = append(all, m.chains(first, end)...)
		}
		needed = max(needed, m.lastRead[last.output])
	}
	return all
}

func (m *memory) unpacked(p *pass) bool {
	packed := func(t *integer.Tensor) bool { return m.bits(t) < 8 }
	return !packed(p.output) && !slices.ContainsFunc(p.inputs, packed)
}

// chains returns those of the layers from first up to end, and remembers them.
func (m *memory) chains(first, end int) []*pass {
	all, known := m.chained[[2]int{first, end}]
	if known {
		return all
	}
	for _, pixels := range bandPixels {
		for _, loads := range []bool{false, true} {
			c := m.newChain(m.layers[first:end], pixels, loads)
			if c == nil {
				break
			}
			p := m.newPass(first, end, c)
			if m.clobbers(p) {
				break
			}
			if !loads || p.overwritten != nil {
				all = append(all, p)
			}
			if p.overwritten != nil {
				break // loading the inputs can gain no more
			}
		}
	}
	m.chained[[2]int{first, end}] = all
	return all
}

// newPass returns the pass that runs the layers from first up to end, by a chain unless c is nil.
func (m *memory) newPass(first, end int, c *chain) *pass {
	p := &pass{layers: m.layers[first:end], chain: c, output: m.Home(m.layers[end-1].Output)}
	if c == nil {
		l := p.layers[0]
		p.workspace, p.cycles = m.workspaceOf(l, l), roughCycles(l)
		for _, x := range l.Inputs {
			p.inputs = append(p.inputs, m.Home(x))
		}
	} else {
		m.addChain(p, end)
	}
	p.load = load{p.workspace, p.workspace}
	for t, born := range m.born {
		if m.isKept(t) || t != p.output && (born >= first || m.lastRead[t] < first) {
			continue
		}
		p.load.inPlace += m.bytes(t)
		if !m.isPort(t) {
			p.load.apart += m.bytes(t)
		}
	}
	if p.overwritten != nil {
		saved := min(m.bytes(p.output), m.bytes(p.overwritten))
		p.load.inPlace -= saved
		if !m.isPort(p.output) && !m.isPort(p.overwritten) {
			p.load.apart -= saved
		}
	}
	return p
}

// addChain fills in what follows from the pass's chain.
func (m *memory) addChain(p *pass, end int) {
	kernels, layers := 0, p.layers
	for _, s := range p.stages {
		if s.band == nil {
			continue
		}
		if !s.accumulates {
			kernels = max(kernels, m.workspaceOf(layers[0], s.Layer))
		}
		for _, x := range s.inputs {
			if m.born[x.whole] < end-len(p.layers) && !slices.Contains(p.inputs, x.whole) {
				p.inputs = append(p.inputs, x.whole)
			}
		}
		layers = layers[1:]
	}
	p.workspace, p.cycles = p.placeWindows(kernels), p.chain.cycles()
	for _, x := range p.inputs {
		if m.isKept(x) || m.isKept(p.output) {
			continue
		}
		if m.lastRead[x] < end && p.reach[x] <= 0 && (p.overwritten == nil || m.bytes(x) > m.bytes(p.overwritten)) {
			p.overwritten = x
		}
	}
}
