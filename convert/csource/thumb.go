package csource

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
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
	// sharedScaling is set if the frame holds the one scaling of all channels.
	sharedScaling bool

	cost    cost    // of one call
	runs    float64 // how often a call runs the next instruction, if that is not once
	loading bool    // whether the last instruction loads one register
}

// A cost is the instructions that run, and what takes a Cortex-M4 more than a cycle for each.
type cost struct{ instructions, waits, jumps float64 }

func (a *assembly) op(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	a.lines = append(a.lines, line)
	name, _, _ := strings.Cut(line, " ")
	if strings.HasSuffix(name, ":") {
		return
	}
	runs, loads := cmp.Or(a.runs, 1), strings.HasPrefix(name, "ldr")
	a.cost.instructions += runs
	switch {
	case loads && !a.loading:
		a.cost.waits += runs
	case name == "ldm":
		a.cost.waits += runs * float64(strings.Count(line, ","))
	case name == "b" || name == "bne":
		a.cost.jumps += runs
	}
	a.loading = loads
}

// often says that what follows runs n times as often, until done is called.
func (a *assembly) often(n float64) (done func()) {
	before := a.runs
	a.runs = cmp.Or(before, 1) * n
	return func() { a.runs = before }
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

// set sets a register to any n.
func (a *assembly) set(r register, n int) {
	a.op("movw %v, #%d", r, uint16(n))
	if n>>16 != 0 {
		a.op("movt %v, #%d", r, uint16(n>>16))
	}
}

// dot sets sum to the products of the halves of x and w, plus from unless that is none.
func (a *assembly) dot(sum, x, w, from register) {
	if from == none {
		a.op("smuad %v, %v, %v", sum, x, w)
	} else {
		a.op("smlad %v, %v, %v, %v", sum, x, w, from)
	}
}

// loadCode loads code i of an array, and storeCode stores it.
func (a *assembly) loadCode(t integer.Type, code, array register, i int) {
	a.op("ldrs%c %v, [%v, #%d]", "bh"[t.Bytes()-1], code, array, i*t.Bytes())
}

func (a *assembly) storeCode(t integer.Type, code, array register, i int) {
	a.op("str%c %v, [%v, #%d]", "bh"[t.Bytes()-1], code, array, i*t.Bytes())
}

func (a *assembly) enter(frame int) {
	a.frame = frame
	a.op("push {r4-r11, lr}")
	a.cost.waits += 2 * 9 // with the pop
	a.op("sub sp, #%d", frame)
}

func (a *assembly) leave() {
	a.op("add sp, #%d", a.frame)
	a.op("pop {r4-r11, pc}")
}

// repeat emits n steps. Beyond about unroll of them it makes a loop of all but the first,
// entered in the middle if need be. That goes on until the flags that done sets say equal.
func (a *assembly) repeat(n, unroll int, step, done func()) {
	step()
	n--
	if n <= unroll+unroll/3 {
		for range n {
			step()
		}
		return
	}
	turns := (n + unroll - 1) / unroll
	body := (n + turns - 1) / turns
	skipped := (turns*body - n) % body
	if skipped > 0 {
		a.op("b 3f")
	}
	defer a.often(float64(n) / float64(body))()
	a.op("2:")
	for i := range body {
		if i == skipped && i > 0 {
			a.op("3:")
		}
		step()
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
	defer a.often(float64(n))()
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
