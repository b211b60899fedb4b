package main

import (
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
)

// A value is a vector in a register or in memory, or an immediate number.
type value = operand.Op

// A machine emits one element-wise kernel, whose arguments kernel.sweeps names.
// Of an operation's operands, only the last may be in memory.
type machine interface {
	// bytes returns the size of a vector.
	bytes() int

	// stream returns the current elements of a slice.
	stream(slice string) value
	// strided is stream for rows as long as the period. The argument named by
	// stride is the number of elements from each row to the next.
	strided(slice, stride string) value
	// apart returns so many streams of a slice, each a stride after the one before.
	apart(slice, stride string, count int) []value
	// listed returns so many streams of a slice, which begin at the first entries of starts.
	// Where one of those is negative, the stream is that of the slice outside.
	listed(slice, starts, outside string, count int) []value
	// table returns the current elements of each of the first rows of a table.
	table(slice string, rows int) []value
	// fixed returns the first elements of a slice.
	fixed(slice string) value
	// beyond returns the memory so many bytes after m.
	beyond(m value, bytes int) value

	// scalar and constant put 32 bits in every lane: those of an argument, or the given ones.
	scalar(name string) value
	constant(bits uint32) value

	// prefetch asks for memory that a stream will soon reach, if that helps the processor.
	prefetch(stream value)
	// load copies x to a new register.
	load(x value) value
	store(m, x value)
	// storeAround is store to an aligned m, past the caches where that is faster.
	storeAround(m, x value)
	// narrow stores the low size bytes of each lane, which must hold the value.
	narrow(m, x value, size int, signed bool)
	// storeHalves stores each lane as a float16, rounded to the nearest.
	storeHalves(m, x value)

	apply(op operation, operands ...value) value
	// accumulate adds x×y to sum, in place.
	accumulate(sum, x, y value)
	// horner returns y×x + c, and may overwrite y.
	horner(y, x, c value) value
	// where returns a function that clears the lanes in which x fails a comparison.
	where(x value, first comparison, others ...comparison) func(value) value
	// truncate rounds each lane towards zero.
	truncate(x value) value

	// loop runs body, which handles so many elements, over all of them.
	loop(elements int, body func())
	// total returns the sum of x's lanes as the kernel's result.
	total(x value)
}

// A comparison is a predicate, numbered as for VCMPPS, with its right-hand side.
type comparison struct {
	predicate operand.U8
	with      value
}

const equal, less, greater = 0x00, 0x11, 0x1e

// An operation makes a new vector from others, lane by lane.
type operation struct {
	x86  func(...operand.Op)
	neon emitter
}

// The operations on float32 lanes. Given a NaN as their last operand, larger
// and smaller return one.
var (
	add     = operation{build.VADDPS, fadd}
	sub     = operation{build.VSUBPS, fsub}
	mul     = operation{build.VMULPS, fmul}
	div     = operation{build.VDIVPS, fdiv}
	sqrt    = operation{build.VSQRTPS, fsqrt}
	larger  = operation{build.VMAXPS, fmax}
	smaller = operation{build.VMINPS, fmin}
	toInt   = operation{build.VCVTPS2DQ, fcvtns} // halves go to even
	toFloat = operation{build.VCVTDQ2PS, scvtf}
)

// The operations on bits, in lanes of 32. A shift by 32 leaves zero, or the sign.
var (
	and              = operation{build.VANDPS, andBits}
	or               = operation{build.VORPS, orr}
	xor              = operation{build.VXORPS, eor}
	notAnd           = operation{build.VANDNPS, swapped(bic)} // complements the first operand
	left             = operation{build.VPSLLD, shl}           // by an immediate
	right            = operation{build.VPSRLD, ushr}          // by an immediate
	rightSignedFixed = operation{build.VPSRAD, sshr}          // by an immediate
	leftBy           = operation{build.VPSLLVD, ushl}
	rightBy          = operation{build.VPSRLVD, negated(ushl)}
	rightSigned      = operation{build.VPSRAVD, negated(sshl)}
)

// The operations on signed integers of so many bits. A pack saturates the lanes
// of two vectors to half their size.
var (
	add32            = operation{build.VPADDD, add4s}
	sub32            = operation{build.VPSUBD, sub4s}
	mul32            = operation{build.VPMULLD, mul4s}
	larger32         = operation{build.VPMAXSD, smax4s}
	smaller32        = operation{build.VPMINSD, smin4s}
	pack32           = operation{build.VPACKSSDW, halves{sqxtn4h, sqxtn8h}}
	add16            = operation{build.VPADDW, add8h}
	addSaturated16   = operation{build.VPADDSW, sqadd8h}
	larger16         = operation{build.VPMAXSW, smax8h}
	smaller16        = operation{build.VPMINSW, smin8h}
	sub16            = operation{build.VPSUBW, sub8h}
	left16           = operation{build.VPSLLW, shl8h} // by an immediate
	packUnsigned16   = operation{build.VPACKUSWB, halves{sqxtun8b, sqxtun16b}}
	add8             = operation{build.VPADDB, add16b}
	sub8             = operation{build.VPSUBB, sub16b}
	largerUnsigned8  = operation{build.VPMAXUB, umax16b}
	smallerUnsigned8 = operation{build.VPMINUB, umin16b}
)

// The operations that interleave the low or the high halves of each 16 bytes of
// two vectors. Pairs are in the order that the instruction set's Int16 words need.
var (
	low8      = operation{build.VPUNPCKLBW, zip16b[0]}
	high8     = operation{build.VPUNPCKHBW, zip16b[1]}
	low16     = operation{build.VPUNPCKLWD, zip8h[0]}
	high16    = operation{build.VPUNPCKHWD, zip8h[1]}
	lowPairs  = operation{build.VPUNPCKLBW, zip4s[0]}
	highPairs = operation{build.VPUNPCKHBW, zip4s[1]}

	lowPairs16  = operation{build.VPUNPCKLWD, zip2d[0]}
	highPairs16 = operation{build.VPUNPCKHWD, zip2d[1]}
)

// pickBytes takes from each 16 bytes of a vector those at some indices. An index from 128 gives zero.
var pickBytes = operation{build.VPSHUFB, tbl}

// The operations that widen numbers in memory.
var (
	halfToFloat = operation{build.VCVTPH2PS, widening{fcvtl}}
	uint16To32  = operation{build.VPMOVZXWD, widening{uxtl4s}}
	int8To16    = operation{build.VPMOVSXBW, widening{sxtl8h}}
	int16To32   = operation{build.VPMOVSXWD, widening{sxtl4s}}
	uint8To32   = operation{build.VPMOVZXBD, widening{uxtl8h, uxtl4s}}
)
