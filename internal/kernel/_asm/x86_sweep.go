package main

import (
	"slices"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86 is the [machine] for AVX2 and AVX-512.
type x86 struct {
	isa
	signature
	i, j, period reg.GPVirtual // the element, and its place in a table's row
	nextRows     []func()      // move strided pointers on, if the flags say equal
	element      int           // at which this repeat of the loop's body starts
}

func (v isa) sweep(name string, s signature, describe func(sweep)) {
	TEXT(name, NOSPLIT, "func"+s.source)
	m := &x86{isa: v, signature: s, i: GP64(), j: GP64()}
	if s.periodic() {
		m.period = loadGeneral(s.argument("period"))
	}
	describe(sweep{m})
	VZEROUPPER()
	RET()
}

func loadGeneral(from Mem) reg.GPVirtual {
	r := GP64()
	MOVQ(from, r)
	return r
}

func (m *x86) stream(slice string) value {
	return m.streamFrom(loadGeneral(m.base(slice)), slice)
}

func (m *x86) streamFrom(first reg.Register, slice string) value {
	return Mem{Base: first, Index: m.i, Scale: uint8(m.elementSize(slice))}
}

func (m *x86) apart(slice, stride string, count int) []value {
	all, step := []value{m.stream(slice)}, loadGeneral(m.argument(stride))
	for i := range count - 1 {
		previous, first := all[i].(Mem), GP64()
		LEAQ(Mem{Base: previous.Base, Index: step, Scale: previous.Scale}, first)
		all = append(all, m.streamFrom(first, slice))
	}
	return all
}

func (m *x86) listed(slice, starts, outside string, count int) (all []value) {
	list, base := loadGeneral(m.base(starts)), loadGeneral(m.base(slice))
	for i := range count {
		first := GP64()
		MOVLQSX(Mem{Base: list, Disp: 4 * i}, first)
		TESTQ(first, first)
		LEAQ(Mem{Base: base, Index: first, Scale: uint8(m.elementSize(slice))}, first)
		CMOVQLT(m.base(outside), first)
		all = append(all, m.streamFrom(first, slice))
	}
	return all
}

func (m *x86) strided(slice, stride string) value {
	row, step, size := loadGeneral(m.base(slice)), loadGeneral(m.argument(stride)), uint8(m.elementSize(slice))
	m.nextRows = append(m.nextRows, func() {
		next := GP64()
		LEAQ(Mem{Base: row, Index: step, Scale: size}, next)
		CMOVQEQ(next, row)
	})
	return Mem{Base: row, Index: m.j, Scale: size}
}

func (m *x86) table(slice string, rows int) []value {
	row := loadGeneral(m.base(slice))
	all := []value{Mem{Base: row, Index: m.j, Scale: 4}}
	for range rows - 1 {
		next := GP64()
		LEAQ(Mem{Base: row, Index: m.period, Scale: 4}, next)
		all, row = append(all, Mem{Base: next, Index: m.j, Scale: 4}), next
	}
	return all
}

func (m *x86) fixed(slice string) value         { return Mem{Base: loadGeneral(m.base(slice))} }
func (*x86) beyond(from value, bytes int) value { return from.(Mem).Offset(bytes) }
func (m *x86) scalar(name string) value         { return m.emit(VBROADCASTSS, m.argument(name)) }

func (m *x86) constant(bits uint32) value {
	r, x := GP32(), XMM()
	MOVL(U32(bits), r)
	VMOVD(r, x)
	return m.emit(VPBROADCASTD, x)
}

// prefetchBytes is about what arrives from memory while one request is under way.
const prefetchBytes = 4096

func (m *x86) prefetch(stream value) {
	const cacheLine = 64
	at := m.current(stream).(Mem)
	if at.Disp%cacheLine == 0 {
		PREFETCHT0(at.Offset(prefetchBytes))
	}
}

// current returns an operand as it is in this repeat of the loop's body.
func (m *x86) current(x Op) Op {
	at, ok := x.(Mem)
	if !ok || at.Index == nil {
		return x
	}
	return at.Offset(m.element * int(at.Scale))
}

func (m *x86) load(x value) value { return m.emit(VMOVUPS, x) }
func (m *x86) store(to, x value)  { VMOVUPS(x, m.current(to)) }

func (m *x86) storeAround(to, x value) { VMOVNTPS(x, m.current(to)) }

func (m *x86) storeHalves(to, x value) { VCVTPS2PH(U8(0), x, m.current(to)) }

func (m *x86) narrow(to, x value, size int, signed bool) {
	to = m.current(to)
	switch {
	case m.isa == avx512 && size == 1:
		VPMOVDB(x, to)
		return
	case m.isa == avx512:
		VPMOVDW(x, to)
		return
	}
	low, half := x.(reg.VecVirtual).AsX(), XMM()
	VEXTRACTI128(U8(1), x, half)
	if signed {
		VPACKSSDW(half, low, half)
	} else {
		VPACKUSDW(half, low, half)
	}
	switch {
	case size == 2:
		VMOVDQU(half, to)
		return
	case signed:
		VPACKSSWB(half, half, half)
	default:
		VPACKUSWB(half, half, half)
	}
	VMOVQ(half, to)
}

// emit takes operands in the assembler's order, and returns a new register with the result.
func (m *x86) emit(instruction func(...Op), operands ...Op) value {
	result := m.vector()
	for i, x := range operands {
		operands[i] = m.current(x)
	}
	instruction(append(operands, result)...)
	return result
}

func (m *x86) apply(op operation, operands ...value) value {
	slices.Reverse(operands)
	return m.emit(op.x86, operands...)
}

func (m *x86) accumulate(sum, x, y value) { VFMADD231PS(m.current(y), x, sum) }

func (m *x86) horner(y, x, c value) value {
	VFMADD213PS(m.current(c), x, y)
	return y
}

func (m *x86) where(x value, first comparison, others ...comparison) func(value) value {
	if m.isa == avx512 {
		k := K()
		VCMPPS(first.predicate, m.current(first.with), x, k)
		for _, c := range others {
			VCMPPS(c.predicate, m.current(c.with), x, k, k)
		}
		return func(y value) value {
			kept := m.vector()
			VMOVUPS_Z(m.current(y), k, kept)
			return kept
		}
	}
	mask := m.emit(VCMPPS, first.predicate, first.with, x)
	for _, c := range others {
		mask = m.emit(VANDPS, mask, m.emit(VCMPPS, c.predicate, c.with, x))
	}
	return func(y value) value { return m.apply(and, mask, y) }
}

func (m *x86) truncate(x value) value {
	const quietlyToZero = U8(0x0b)
	if m.isa == avx512 {
		return m.emit(VRNDSCALEPS, quietlyToZero, x)
	}
	whole := m.vector()
	VROUNDPS(quietlyToZero, x, whole)
	return whole
}

// loop repeats the body of a sweep over tables, since finding the next place in a row takes
// three cycles. The repeats divide every period, and a plain loop does what is left.
func (m *x86) loop(elements int, body func()) {
	const repeats = 4
	n, zero := loadGeneral(m.count()), GP64()
	XORQ(m.i, m.i)
	if m.periodic() {
		XORQ(zero, zero)
		XORQ(m.j, m.j)
	}
	if m.periodic() && m.nextRows == nil && repeats*elements <= 64 {
		SUBQ(U8(uint8(repeats*elements)), n)
		JLE(LabelRef("rest"))
		Label("repeated")
		for ; m.element < repeats*elements; m.element += elements {
			body()
		}
		m.element = 0
		m.advance(repeats*elements, zero)
		CMPQ(m.i, n)
		JB(LabelRef("repeated"))
		Label("rest")
		ADDQ(U8(uint8(repeats*elements)), n)
	}
	Label("loop")
	body()
	m.advance(elements, zero)
	CMPQ(m.i, n)
	JB(LabelRef("loop"))
}

func (m *x86) advance(elements int, zero reg.Register) {
	ADDQ(U8(uint8(elements)), m.i)
	if m.periodic() {
		ADDQ(U8(uint8(elements)), m.j)
		CMPQ(m.j, m.period)
		CMOVQEQ(zero, m.j)
	}
	for _, next := range m.nextRows {
		next()
	}
}

func (m *x86) total(x value) {
	sum, upper := x.(reg.VecVirtual), YMM()
	if m.isa == avx512 {
		VEXTRACTF64X4(U8(1), sum, upper)
		VADDPS(upper, sum.AsY(), sum.AsY())
	}
	VEXTRACTF128(U8(1), sum.AsY(), upper.AsX())
	VADDPS(upper.AsX(), sum.AsX(), sum.AsX())
	VHADDPS(sum.AsX(), sum.AsX(), sum.AsX())
	VHADDPS(sum.AsX(), sum.AsX(), sum.AsX())
	VMOVSS(sum.AsX(), m.result())
}
