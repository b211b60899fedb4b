package csource

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/quantizers"
)

// add returns the body of a sum's function.
func (f *file) add(l *integer.Layer, op *integer.Add) []string {
	linear, ok := integer.LinearSum{}, false
	if !f.sizeOnly { // finding it takes time, and it has no constants
		linear, ok = op.Linear(l)
	}
	if !ok {
		return binary(l, func(a, b string) []string { return f.exactSum(l, op, a, b) })
	}
	y, mask := l.Output, 1<<linear.Shift-1
	code := func(a, b string) []string {
		products := fmt.Sprintf("%s * INT32_C(%d) + %s * INT32_C(%d)", a, linear.A, b, linear.B)
		lines := []string{
			fmt.Sprintf("int32_t v = %s%s;", products, plus(int64(linear.Offset))),
			fmt.Sprintf("int32_t code = v >> %d;", linear.Shift),
		}
		if linear.Doubt > 0 {
			lines = append(lines, fmt.Sprintf("if ((v & %d) < %d) { /* too near a tie to tell */", mask, linear.Doubt))
			exact := f.exactSum(l, op, a, b)
			exact[len(exact)-1] = "code = " + exact[len(exact)-1] + ";"
			lines = append(append(lines, indented(exact)...), "}")
		}
		return append(lines, fmt.Sprintf("(int8_t)%s(code, %d, %d)", f.need("limit"), y.Min, y.Max))
	}
	if scattered(l) {
		return binary(l, code)
	}
	lines := code("*x0", "*x1")
	lines[len(lines)-1] = "*y = " + lines[len(lines)-1] + ";"
	f.need("helium_add")
	loop := slices.Concat([]string{
		fmt.Sprintf("for (const int8_t *end = y + %d; y != end; x0++, x1++, y++) {", y.Size()),
		"#ifdef ARM_HELIUM",
		fmt.Sprintf("    static const int32_t sum[] = {%d, %d, %d, %d, %d, %d, %d, %d};",
			linear.A, linear.B, linear.Offset, -linear.Shift, mask, linear.Doubt, y.Min, y.Max),
		"    const int32_t done = helium_add(x0, x1, y, (int32_t)(end - y - 1) >> 2, sum);",
		"    x0 += done, x1 += done, y += done;",
		"#endif",
	}, indented(lines), []string{"}"})
	if !byWords(l, linear) {
		return loop
	}
	f.need("cortex-m4/sum")
	everyByte := func(code int32) uint32 { return uint32(uint8(code)) * 0x01010101 }
	words := f.render("cortex-m4/add", map[string]any{
		"Sum": linear, "Size": y.Size(), "Limited": y.Min > math.MinInt8 || y.Max < math.MaxInt8,
		"Low": everyByte(y.Min), "High": everyByte(y.Max),
	})
	return slices.Concat(strings.Split(words, "\n"), []string{"#else"}, loop, []string{"#endif"})
}

// byWords reports whether a core with the DSP extension adds four codes at a time.
func byWords(l *integer.Layer, linear integer.LinearSum) bool {
	return !scattered(l) && l.Output.Size()%4 == 0 && linear.Doubt == 0 && linear.Shift > 0
}

// scattered reports whether a sum broadcasts an operand, or reads one from flash.
func scattered(l *integer.Layer) bool {
	return !pointwise(l) || l.Inputs[0].Constant != nil || l.Inputs[1].Constant != nil
}

// exactSum returns the declarations and then the value of a sum of two codes, in 64 bits.
func (f *file) exactSum(l *integer.Layer, op *integer.Add, a, b string) []string {
	align := func(code string, t *integer.Tensor, r quantizers.Rescale) string {
		if op.LeftShift == 0 {
			return f.rescale(centred(code, t), r)
		}
		return f.rescale(fmt.Sprintf("(%s) * %d", centred(code, t), int64(1)<<op.LeftShift), r)
	}
	sum := "a + b"
	if op.Subtract {
		sum = "a - b"
	}
	return []string{
		"int64_t a = " + align(a, l.Inputs[0], op.A) + ";",
		"int64_t b = " + align(b, l.Inputs[1], op.B) + ";",
		f.saturate(f.rescale(sum, op.Out), l.Output),
	}
}

func indented(lines []string) (deeper []string) {
	for _, line := range lines {
		deeper = append(deeper, "    "+line)
	}
	return deeper
}
