package main

import (
	"fmt"
	"math/bits"

	"github.com/mmcloughlin/avo/operand"
)

// neon is the [machine] for arm64. Its loop takes 16 elements at a time, the
// least that any sweep is given, by repeating the body.
type neon struct {
	listing
	signature
	generals int      // registers taken so far
	cursors  []string // the lines that find each row's current elements
	advances []string // the lines that move pointers on. The flags say equal at the end of a row
	element  int      // at which this repeat of the body starts
}

const (
	neonBytes    = 16
	neonElements = 16

	// The element, its place in a table's row, their limits, and a spare.
	neonI, neonJ, neonN, neonPeriod, neonSpare = "R19", "R20", "R21", "R22", "R23"
)

// A place is memory at an offset from a general register.
type place struct {
	base   string
	size   int // of an element, or 0 if the place stays fixed
	offset int
}

func (p place) Asm() string { return fmt.Sprintf("%d(%s)", p.offset, p.base) }

func (a *arm) sweep(name string, s signature, describe func(sweep)) {
	a.function(name, s.source, s.frame.Bytes())
	m := &neon{signature: s}
	m.text("MOVD " + s.count().Asm() + ", " + neonN)
	if s.periodic() {
		m.text("MOVD " + s.argument("period").Asm() + ", " + neonPeriod)
	}
	describe(sweep{m})
	m.text("RET")
	m.writeTo(a)
}

// general returns an unused register. Those from R18 are reserved or named.
func (m *neon) general() string {
	if m.generals == 18 {
		panic("a sweep needs too many general registers")
	}
	m.generals++
	return fmt.Sprint("R", m.generals-1)
}

func (m *neon) loadGeneral(from value) string {
	r := m.general()
	m.text("MOVD " + from.Asm() + ", " + r)
	return r
}

func (m *neon) cursor(base, index string, size int) value {
	r := m.general()
	m.cursors = append(m.cursors, addScaled(base, index, size, r))
	return place{base: r, size: size}
}

func addScaled(base, index string, size int, to string) string {
	return fmt.Sprintf("ADD %s<<%d, %s, %s", index, bits.TrailingZeros(uint(size)), base, to)
}

func (*neon) bytes() int                 { return neonBytes }
func (m *neon) fixed(slice string) value { return place{base: m.loadGeneral(m.base(slice))} }

func (m *neon) stream(slice string) value {
	return m.streamFrom(m.loadGeneral(m.base(slice)), slice)
}

// streamFrom has the loop move a register through a slice.
func (m *neon) streamFrom(first, slice string) value {
	size := m.elementSize(slice)
	m.advances = append(m.advances, fmt.Sprintf("ADD $%d, %s", neonElements*size, first))
	return place{base: first, size: size}
}

func (m *neon) apart(slice, stride string, count int) []value {
	all, step := []value{m.stream(slice)}, m.loadGeneral(m.argument(stride))
	for i := range count - 1 {
		previous, first := all[i].(place), m.general()
		m.text(addScaled(previous.base, step, previous.size, first))
		all = append(all, m.streamFrom(first, slice))
	}
	return all
}

func (m *neon) listed(slice, starts, outside string, count int) (all []value) {
	list, base, other := m.loadGeneral(m.base(starts)), m.loadGeneral(m.base(slice)), m.loadGeneral(m.base(outside))
	for i := range count {
		first := m.general()
		m.text(fmt.Sprintf("MOVW %d(%s), %s", 4*i, list, first))
		m.text("CMP $0, " + first)
		m.text(addScaled(base, first, m.elementSize(slice), first))
		m.text(fmt.Sprintf("CSEL LT, %s, %s, %[2]s", other, first))
		all = append(all, m.streamFrom(first, slice))
	}
	return all
}

func (m *neon) strided(slice, stride string) value {
	row, step, size := m.loadGeneral(m.base(slice)), m.loadGeneral(m.argument(stride)), m.elementSize(slice)
	m.advances = append(m.advances,
		addScaled(row, step, size, neonSpare),
		fmt.Sprintf("CSEL EQ, %s, %s, %[2]s", neonSpare, row))
	return m.cursor(row, neonJ, size)
}

func (m *neon) table(slice string, rows int) []value {
	all := []value{m.cursor(m.loadGeneral(m.base(slice)), neonJ, 4)}
	for r := range rows - 1 {
		all = append(all, m.cursor(all[r].(place).base, neonPeriod, 4))
	}
	return all
}

func (*neon) beyond(from value, bytes int) value {
	p := from.(place)
	p.offset += bytes
	return p
}

func (m *neon) address(at value) string { return m.beyond(at, m.element*at.(place).size).Asm() }

func (m *neon) scalar(name string) value   { return m.spread("MOVWU " + m.argument(name).Asm()) }
func (m *neon) constant(bits uint32) value { return m.spread(fmt.Sprintf("MOVD $%#x", bits)) }

// spread completes an instruction that fetches 32 bits, and puts them in every lane.
func (m *neon) spread(fetch string) value {
	x := new(vector)
	m.text(fetch + ", " + neonSpare)
	m.text("VDUP "+neonSpare+", V%d.S4", x)
	return x
}

func (m *neon) fetch(from value, bytes int) *vector {
	x := new(vector)
	m.text(moves[bytes]+" "+m.address(from)+", F%d", x)
	return x
}

// register returns x, after loading it if it is in memory.
func (m *neon) register(x value) *vector {
	if v, ok := x.(*vector); ok {
		return v
	}
	return m.fetch(x, neonBytes)
}

func (*neon) prefetch(value) {}

func (m *neon) load(x value) value {
	if v, ok := x.(*vector); ok {
		return m.copy(v)
	}
	return m.register(x)
}

func (m *neon) store(to, x value) { m.put(to, x, neonBytes) }

// storeAround needs no hint: Arm cores notice a run of whole lines.
func (m *neon) storeAround(to, x value) { m.store(to, x) }

func (m *neon) put(to, x value, bytes int) {
	m.text(moves[bytes]+" F%d, "+m.address(to), m.register(x))
}

func (m *neon) narrow(to, x value, size int, _ bool) {
	x = xtn4h.emit(m, x)
	if size == 1 {
		x = xtn8b.emit(m, x)
	}
	m.put(to, x, 4*size)
}

func (m *neon) storeHalves(to, x value) { m.put(to, fcvtn.emit(m, x), neonBytes/2) }

func (m *neon) apply(op operation, operands ...value) value { return op.neon.emit(m, operands...) }
func (m *neon) accumulate(sum, x, y value)                  { m.update(fmla, sum, x, y) }
func (m *neon) horner(y, x, c value) value                  { return sweep{m}.fma(y, x, c) }
func (m *neon) truncate(x value) value                      { return frintz.emit(m, x) }

// update emits an instruction that writes to dst, and returns dst.
func (m *neon) update(in instruction, dst value, operands ...value) value {
	registers := []*vector{dst.(*vector)}
	for _, x := range operands {
		registers = append(registers, m.register(x))
	}
	m.add(in.encode, registers...)
	return dst
}

func (m *neon) where(x value, first comparison, others ...comparison) func(value) value {
	compare := map[operand.U8]emitter{equal: fcmeq, less: swapped(fcmgt), greater: fcmgt}
	mask := compare[first.predicate].emit(m, x, first.with)
	for _, c := range others {
		mask = m.apply(and, mask, compare[c.predicate].emit(m, x, c.with))
	}
	return func(y value) value { return m.apply(and, mask, y) }
}

func (m *neon) loop(elements int, body func()) {
	m.text("MOVD ZR, " + neonI)
	m.text("MOVD ZR, " + neonJ)
	m.repeat("loop", func() {
		for _, line := range m.cursors {
			m.text(line)
		}
		for m.element = 0; m.element < neonElements; m.element += elements {
			body()
		}
		if m.periodic() {
			m.text(fmt.Sprintf("ADD $%d, %s", neonElements, neonJ))
			m.text("CMP " + neonPeriod + ", " + neonJ)
			m.text("CSEL EQ, ZR, " + neonJ + ", " + neonJ)
		}
		for _, line := range m.advances {
			m.text(line)
		}
		m.text(fmt.Sprintf("ADD $%d, %s", neonElements, neonI))
		m.text("CMP " + neonN + ", " + neonI)
		m.text("BLO loop")
	})
}

func (m *neon) total(x value) {
	pairs := faddp.emit(m, x, x)
	m.text("FMOVS F%d, "+m.result().Asm(), m.register(faddp.emit(m, pairs, pairs)))
}

// An emitter is the arm64 form of an [operation].
type emitter interface {
	emit(m *neon, operands ...value) value
}

type (
	swapped  instruction    // takes its operands the other way round
	negated  instruction    // takes the negative of its second operand
	halves   [2]instruction // fill the low and the high half of the result from an operand each
	widening []instruction  // each double the size of the elements
)

func (in instruction) emit(m *neon, x ...value) value { return m.update(in, new(vector), x...) }
func (in shift) emit(m *neon, x ...value) value       { return in(uint32(x[1].(operand.U8))).emit(m, x[0]) }
func (in swapped) emit(m *neon, x ...value) value     { return instruction(in).emit(m, x[1], x[0]) }
func (in halves) emit(m *neon, x ...value) value      { return m.update(in[1], in[0].emit(m, x[0]), x[1]) }

func (in negated) emit(m *neon, x ...value) value {
	return instruction(in).emit(m, x[0], neg4s.emit(m, x[1]))
}

func (in widening) emit(m *neon, x ...value) value {
	var wide value = m.fetch(x[0], neonBytes>>len(in))
	for _, step := range in {
		wide = step.emit(m, wide)
	}
	return wide
}
