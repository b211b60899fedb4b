package main

import (
	"fmt"
	"strings"
)

// An instruction is a vector instruction of arm64. Go's assembler lacks most of
// them, so all are written as words, with the manual's syntax as a comment.
type instruction struct {
	opcode uint32
	syntax string // with a verb for each of Vd, Vn and Vm
}

// alike returns an instruction whose so many registers have one arrangement.
func alike(opcode uint32, name, arrangement string, registers int) instruction {
	return instruction{opcode, name + strings.TrimSuffix(strings.Repeat(" v%d."+arrangement+",", registers), ",")}
}

var (
	fadd   = alike(0x4e20d400, "fadd", "4s", 3)
	faddp  = alike(0x6e20d400, "faddp", "4s", 3)
	fsub   = alike(0x4ea0d400, "fsub", "4s", 3)
	fmul   = alike(0x6e20dc00, "fmul", "4s", 3)
	fdiv   = alike(0x6e20fc00, "fdiv", "4s", 3)
	fmax   = alike(0x4e20f400, "fmax", "4s", 3)
	fmin   = alike(0x4ea0f400, "fmin", "4s", 3)
	fmla   = alike(0x4e20cc00, "fmla", "4s", 3)
	fcmeq  = alike(0x4e20e400, "fcmeq", "4s", 3)
	fcmgt  = alike(0x6ea0e400, "fcmgt", "4s", 3)
	fsqrt  = alike(0x6ea1f800, "fsqrt", "4s", 2)
	frintz = alike(0x4ea19800, "frintz", "4s", 2)
	fcvtns = alike(0x4e21a800, "fcvtns", "4s", 2)
	scvtf  = alike(0x4e21d800, "scvtf", "4s", 2)

	andBits = alike(0x4e201c00, "and", "16b", 3)
	bic     = alike(0x4e601c00, "bic", "16b", 3)
	orr     = alike(0x4ea01c00, "orr", "16b", 3)
	eor     = alike(0x6e201c00, "eor", "16b", 3)
	sshl    = alike(0x4ea04400, "sshl", "4s", 3)
	ushl    = alike(0x6ea04400, "ushl", "4s", 3)

	add4s   = alike(0x4ea08400, "add", "4s", 3)
	sub4s   = alike(0x6ea08400, "sub", "4s", 3)
	mul4s   = alike(0x4ea09c00, "mul", "4s", 3)
	neg4s   = alike(0x6ea0b800, "neg", "4s", 2)
	smax4s  = alike(0x4ea06400, "smax", "4s", 3)
	smin4s  = alike(0x4ea06c00, "smin", "4s", 3)
	add8h   = alike(0x4e608400, "add", "8h", 3)
	sqadd8h = alike(0x4e600c00, "sqadd", "8h", 3)
	smax8h  = alike(0x4e606400, "smax", "8h", 3)
	smin8h  = alike(0x4e606c00, "smin", "8h", 3)
	umax16b = alike(0x6e206400, "umax", "16b", 3)
	umin16b = alike(0x6e206c00, "umin", "16b", 3)
	sub8h   = alike(0x6e608400, "sub", "8h", 3)
	add16b  = alike(0x4e208400, "add", "16b", 3)
	sub16b  = alike(0x6e208400, "sub", "16b", 3)

	uzp8h  = alike(0x4e401800, "uzp1", "8h", 3)
	zip16b = [2]instruction{alike(0x4e003800, "zip1", "16b", 3), alike(0x4e007800, "zip2", "16b", 3)}
	zip8h  = [2]instruction{alike(0x4e403800, "zip1", "8h", 3), alike(0x4e407800, "zip2", "8h", 3)}
	zip4s  = [2]instruction{alike(0x4e803800, "zip1", "4s", 3), alike(0x4e807800, "zip2", "4s", 3)}
	zip2d  = [2]instruction{alike(0x4ec03800, "zip1", "2d", 3), alike(0x4ec07800, "zip2", "2d", 3)}
	tbl    = instruction{0x4e000000, "tbl v%d.16b, {v%d.16b}, v%d.16b"}

	sxtl8h    = instruction{0x0f08a400, "sxtl v%d.8h, v%d.8b"}
	sxtl4s    = instruction{0x0f10a400, "sxtl v%d.4s, v%d.4h"}
	uxtl8h    = instruction{0x2f08a400, "uxtl v%d.8h, v%d.8b"}
	uxtl4s    = instruction{0x2f10a400, "uxtl v%d.4s, v%d.4h"}
	fcvtl     = instruction{0x0e217800, "fcvtl v%d.4s, v%d.4h"}
	fcvtn     = instruction{0x0e216800, "fcvtn v%d.4h, v%d.4s"}
	xtn4h     = instruction{0x0e612800, "xtn v%d.4h, v%d.4s"}
	xtn8b     = instruction{0x0e212800, "xtn v%d.8b, v%d.8h"}
	sqxtn4h   = instruction{0x0e614800, "sqxtn v%d.4h, v%d.4s"}
	sqxtn8h   = instruction{0x4e614800, "sqxtn2 v%d.8h, v%d.4s"}
	sqxtun8b  = instruction{0x2e212800, "sqxtun v%d.8b, v%d.8h"}
	sqxtun16b = instruction{0x6e212800, "sqxtun2 v%d.16b, v%d.8h"}
	smull     = instruction{0x0ea0c000, "smull v%d.2d, v%d.2s, v%d.2s"}
	smull2    = instruction{0x4ea0c000, "smull2 v%d.2d, v%d.4s, v%d.4s"}
	addhn     = instruction{0x0ea04000, "addhn v%d.2s, v%d.2d, v%d.2d"}
	addhn2    = instruction{0x4ea04000, "addhn2 v%d.4s, v%d.2d, v%d.2d"}

	fmlaFirst = instruction{0x4f801000, "fmla v%d.4s, v%d.4s, v%d.s[0]"}
	sdot      = instruction{0x4e809400, "sdot v%d.4s, v%d.16b, v%d.16b"}
	sdotFirst = instruction{0x4f80e000, "sdot v%d.4s, v%d.16b, v%d.4b[0]"}
	// By the half of Vn that is multiplied.
	smlal = [2]instruction{
		{0x0e608000, "smlal v%d.4s, v%d.4h, v%d.4h"},
		{0x4e608000, "smlal2 v%d.4s, v%d.8h, v%d.8h"},
	}
	// By the element of Vm, which must be below 16, and then as smlal.
	smlalElement = [2][2]instruction{
		{{0x0f402000, "smlal v%d.4s, v%d.4h, v%d.h[0]"}, {0x4f402000, "smlal2 v%d.4s, v%d.8h, v%d.h[0]"}},
		{{0x0f502000, "smlal v%d.4s, v%d.4h, v%d.h[1]"}, {0x4f502000, "smlal2 v%d.4s, v%d.8h, v%d.h[1]"}},
	}
)

// ldr loads so many of a vector's low bytes from the sum of two general registers.
var ldr = map[int]instruction{
	4:  {0xbc606800, "ldr s%d, [x%d, x%d]"},
	8:  {0xfc606800, "ldr d%d, [x%d, x%d]"},
	16: {0x3ce06800, "ldr q%d, [x%d, x%d]"},
}

// str stores a vector at the sum of two general registers.
var str = instruction{0x3ca06800, "str q%d, [x%d, x%d]"}

// A shift returns the instruction that shifts lanes by so many bits.
type shift func(bits uint32) instruction

var (
	shl shift = func(bits uint32) instruction {
		return instruction{0x4f005400 | (32+bits)<<16, fmt.Sprintf("shl v%%d.4s, v%%d.4s, #%d", bits)}
	}
	shl8h shift = func(bits uint32) instruction {
		return instruction{0x4f005400 | (16+bits)<<16, fmt.Sprintf("shl v%%d.8h, v%%d.8h, #%d", bits)}
	}
	sshr shift = func(bits uint32) instruction {
		return instruction{0x4f000400 | (64-bits)<<16, fmt.Sprintf("sshr v%%d.4s, v%%d.4s, #%d", bits)}
	}
	ushr shift = func(bits uint32) instruction {
		return instruction{0x6f000400 | (64-bits)<<16, fmt.Sprintf("ushr v%%d.4s, v%%d.4s, #%d", bits)}
	}
)

// encode returns the line of assembly for the registers Vd, Vn and Vm.
func (in instruction) encode(registers ...any) string {
	word := in.opcode
	for i, r := range registers {
		word |= uint32(r.(int)) << [...]int{0, 5, 16}[i]
	}
	return fmt.Sprintf("WORD $0x%08x // ", word) + fmt.Sprintf(in.syntax, registers...)
}

// moves names the load and store of a vector's low bytes, by their number.
var moves = map[int]string{4: "FMOVS", 8: "FMOVD", 16: "FMOVQ"}

// An arm is the arm64 assembly being written, and its Go declarations.
type arm struct{ text, declarations strings.Builder }

// function starts one whose arguments and results take so many bytes.
func (a *arm) function(name, signature string, bytes int) {
	fmt.Fprintf(&a.text, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", name, bytes)
	fmt.Fprintf(&a.declarations, "func %s%s\n", name, signature)
}

func (a *arm) line(format string, args ...any) { fmt.Fprintf(&a.text, "\t"+format+"\n", args...) }
func (a *arm) label(name string)               { fmt.Fprintf(&a.text, "\n%s:\n", name) }

func (a *arm) encoded(in instruction, registers ...any) { a.line("%s", in.encode(registers...)) }
