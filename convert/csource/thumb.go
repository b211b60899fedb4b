package csource

import (
	"fmt"
	"math/bits"
	"slices"
	"strings"
)

// A register is one of Thumb's. The kernels use all fourteen, and so are written in assembly.
type register int

// A kernel is called with the first three, and with a count in the fourth.
const (
	inputs    register = 0
	constants register = 1 // weights and scalings, in the order of their use
	outputs   register = 2
	count     register = 3
)

func (r register) String() string {
	if r == 13 {
		return "lr"
	}
	return fmt.Sprint("r", int(r))
}

// The words of a kernel's stack frame, by their offsets.
const (
	savedInputs = 4 * iota
	savedInputsEnd
	savedOutputs
	savedOutputsEnd
	savedTotals                    // two words
	savedScaling = savedTotals + 8 // three words
	frameBytes   = savedScaling + 12
)

// maxOffset is the farthest that a load or a store reaches from its register.
const maxOffset = 4095

// An assembly is the body of a kernel.
type assembly struct {
	lines []string
	frame int
}

func (a *assembly) op(format string, args ...any) {
	a.lines = append(a.lines, fmt.Sprintf(format, args...))
}

func (a *assembly) load(r register, slot int) { a.op("ldr %v, [sp, #%d]", r, slot) }
func (a *assembly) save(r register, slot int) { a.op("str %v, [sp, #%d]", r, slot) }

// next loads the registers from the words at a pointer, and advances it.
func (a *assembly) next(pointer register, to ...register) {
	if len(to) > 2 && slices.IsSorted(to) {
		a.op("ldm %v!, {%s}", pointer, strings.ReplaceAll(strings.Trim(fmt.Sprint(to), "[]"), " ", ", "))
		return
	}
	for _, r := range to {
		a.op("ldr %v, [%v], #4", r, pointer)
	}
}

// add sets to = from + n, for any n.
func (a *assembly) add(to, from register, n int) {
	instruction := "add"
	if n < 0 {
		instruction, n = "sub", -n
	}
	for n > maxOffset {
		drop := bits.Len(uint(n)) - 8
		a.op("%s %v, %v, #%d", instruction, to, from, n>>drop<<drop)
		n, from = n&(1<<drop-1), to
	}
	if n != 0 || to != from {
		a.op("%sw %v, %v, #%d", instruction, to, from, n)
	}
}

// dot adds the products of the halves of x and w to sum, or if it is the first sets sum to them.
func (a *assembly) dot(sum, x, w register, first bool) {
	if first {
		a.op("smuad %v, %v, %v", sum, x, w)
	} else {
		a.op("smlad %[1]v, %v, %v, %[1]v", sum, x, w)
	}
}

func (a *assembly) enter(frame int) {
	a.frame = frame
	a.op("push {r4-r11, lr}")
	a.op("sub sp, #%d", frame)
}

func (a *assembly) leave() {
	a.op("add sp, #%d", a.frame)
	a.op("pop {r4-r11, pc}")
}

// repeat emits n steps, of which the first starts the sums. Beyond about unroll of them it makes a
// loop, entered in the middle if need be. That goes on until the flags that done sets say equal.
func (a *assembly) repeat(n, unroll int, step func(first bool), done func()) {
	step(true)
	n--
	if n <= unroll+unroll/3 {
		for range n {
			step(false)
		}
		return
	}
	turns := (n + unroll - 1) / unroll
	body := (n + turns - 1) / turns
	skipped := (turns*body - n) % body
	if skipped > 0 {
		a.op("b 3f")
	}
	a.op("2:")
	for i := range body {
		if i == skipped && i > 0 {
			a.op("3:")
		}
		step(false)
	}
	done()
	a.op("bne 2b")
}

// loop emits n turns of body, which it counts in a register.
func (a *assembly) loop(counter register, n, label int, body func()) {
	if n < 2 {
		for range n {
			body()
		}
		return
	}
	a.op("movw %v, #%d", counter, n)
	a.op("%d:", label)
	body()
	a.op("subs %v, #1", counter)
	a.op("bne %db", label)
}

// kernel returns the name of a function with this body, and defines it unless an earlier layer has.
func (f *file) kernel(id string, a *assembly) string {
	body := `"` + strings.Join(a.lines, `\n"`+"\n        \"") + `\n"`
	key := f.condition + body
	if f.kernelNames[key] == "" {
		f.kernelNames[key] = id
		f.code += 4 * len(a.lines)
		f.define("KERNEL(%s)\n{\n    __asm__(\n        %s);\n}\n\n", id, body)
	}
	return f.kernelNames[key]
}
