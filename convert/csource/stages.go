package csource

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/integer"
)

// chain defines a function named id that runs a pass's chain. It takes the pass's inputs, its output and its workspace.
func (f *file) chain(id string, p *pass) error {
	var begin, cases []string
	for k, s := range p.stages {
		lines, err := f.stage(fmt.Sprint(id, "_", k), p, s)
		if err != nil {
			return err
		}
		cases = slices.Concat(cases, []string{fmt.Sprintf("case %d: /* %s */", k, quote(s.tensor.Name))},
			indented(append(lines, "break;")))
		if s.fills {
			begin = append(begin, fmt.Sprintf("memset(work + %d, %d, %d);", s.offset, s.fill, s.window))
		}
	}
	array(f, byteType, id+"_order", p.order)
	f.define("%s", f.render("chain", map[string]any{
		"ID": id, "Inputs": p.inputs, "Stages": len(p.stages), "Steps": len(p.order), "Begin": begin, "Cases": cases,
	}))
	f.chainCode += stageBytes * len(p.stages)
	return nil
}

// stageBytes bounds the machine code of a stage, without its layer's.
const stageBytes = 128

// stage returns the statements for run i of a stage, and defines its layer under the name id.
func (f *file) stage(id string, p *pass, s *stage) (lines []string, err error) {
	if s.band != nil && s.accumulates {
		return f.accumulate(p, s), nil
	}
	add := func(format string, args ...any) { lines = append(lines, fmt.Sprintf(format, args...)) }
	size, kept := s.tensor.Size(), s.window-s.codes
	to := fmt.Sprint("work + ", s.offset+kept)
	if s.window == 0 {
		to = fmt.Sprint("y + i * ", s.codes)
	}
	if kept > 0 {
		add("%s(work + %d, work + %d, %d);", f.need("move_down"), s.offset, s.offset+s.codes, kept)
	}
	// inside is the number of the run's codes that lie in the tensor.
	inside := fmt.Sprint(s.codes)
	overruns := s.runs*s.codes > size
	if overruns {
		inside = fmt.Sprintf("%s(%d - i * %d, 0, %[3]d)", f.need("limit"), size, s.codes)
	}
	var making string
	if s.band == nil {
		making = f.copyCodes("load_codes", s.tensor, to, wholeInput(p, s.tensor), s.codes, inside)
	} else {
		callee, err := f.callee(id, s.Layer)
		if err != nil {
			return nil, err
		}
		operands := append(reads(p, s), to)
		if s.Weights() != nil {
			operands = append(operands, "work")
		}
		making = callee.with(operands)
	}
	if s.runs > s.count() {
		add("if (i < %d)", s.count())
		making = "    " + making
	}
	add("%s", making)
	if overruns && s.fills {
		add("%s(%s, %s, %d, %d);", f.need("fill_rest"), to, inside, s.codes, s.fill)
	}
	if s == p.last() && s.window > 0 {
		add("%s", f.copyCodes("store_codes", s.tensor, to, "y", s.codes, inside))
	}
	return lines, nil
}

func wholeInput(p *pass, t *integer.Tensor) string { return fmt.Sprint("x", slices.Index(p.inputs, t)) }

// reads returns the address of what run i of a stage reads of each input.
func reads(p *pass, s *stage) (addresses []string) {
	for _, x := range s.inputs {
		if x.stage == nil {
			addresses = append(addresses, fmt.Sprintf("%s + i * %d", wholeInput(p, x.whole), s.step))
			continue
		}
		// The window ends with the last code that its stage has made.
		from := x.stage
		addresses = append(addresses, fmt.Sprintf("work + (%d + i * %d - runs[%d] * %d)",
			from.offset+from.window+s.start, s.step, slices.Index(p.stages, from), from.codes))
	}
	return addresses
}

// copyCodes returns the statement that moves n codes between a band and run i's place in the whole tensor t.
func (f *file) copyCodes(kernel string, t *integer.Tensor, band, whole string, codes int, n string) string {
	bits := f.layout.bits(t)
	if bits < 8 {
		return fmt.Sprintf("%s(%s, %s, i * %d, %s, %d, %d);", f.need(kernel), band, whole, codes, n, bits, t.Min)
	}
	ends := []string{band, fmt.Sprintf("%s + i * %d", whole, codes)}
	if kernel == "store_codes" {
		slices.Reverse(ends)
	}
	return fmt.Sprintf("%s(%s, %s);", f.need("move_down"), strings.Join(ends, ", "), n)
}

// accumulate returns the statements for run i of a mean, whose window holds the sums.
func (f *file) accumulate(p *pass, s *stage) []string {
	n, y := s.codes, s.tensor
	pixels, step := s.inputs[0].whole.Size()/n, s.step/n
	sums := fmt.Sprintf("(void *)(work + %d)", s.offset)
	return []string{
		fmt.Sprintf("%s(%s, i == 0, %s, limit(%d - i * %d, 0, %[5]d), %d);",
			f.need("accumulate"), sums, reads(p, s)[0], pixels, step, n),
		fmt.Sprintf("if (i == %d)", s.band.count-1),
		fmt.Sprintf("    means(y, %s, %d, %d, %d, %d);", sums, n, pixels, y.Min, y.Max),
	}
}
