package csource

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/integer"
)

// An entry is the body of one of the functions that run the model.
type entry struct {
	Planned bool // whether anything lives in the arena
	Calls   []string
}

// definePasses defines a function for each pass, and returns how each is called.
func (f *file) definePasses() (callees []callee, err error) {
	for i, p := range f.layout.passes {
		c := callee{fmt.Sprint("chain", i)}
		if p.chain == nil {
			c, err = f.callee(fmt.Sprint("layer", i), p.layers[0])
		} else {
			err = f.chain(c[0], p)
		}
		if err != nil {
			return nil, err
		}
		callees = append(callees, c)
	}
	return callees, nil
}

// entry returns the calls for a placement. Ports that it does not place are parameters.
func (f *file) entry(callees []callee, placed placement) (e entry) {
	statement := func(format string, args ...any) { e.Calls = append(e.Calls, fmt.Sprintf(format, args...)) }
	used := map[*integer.Tensor]bool{}
	inArena := func(offset int, t integer.Type) string {
		e.Planned = true
		if t == integer.Int8 {
			return fmt.Sprint("memory + ", offset)
		}
		return fmt.Sprintf("(void *)(memory + %d)", offset)
	}
	address := func(t *integer.Tensor) string {
		used[t] = true
		offset, ok := placed.tensors[t]
		if ok && t.Constant == nil {
			return inArena(offset, t.Type)
		}
		return f.address(t)
	}
	for i, p := range f.layout.passes {
		var operands []string
		for _, t := range append(slices.Clip(p.inputs), p.output) {
			operands = append(operands, address(t))
		}
		if p.chain != nil || p.workspace > 0 || len(weightedParts(p.layers[0])) > 0 {
			operands = append(operands, inArena(placed.work[p], integer.Int8))
		}
		statement("%s /* %s */", callees[i].with(operands), quote(p.layers[len(p.layers)-1].Name))
	}
	e.Calls = append(e.Calls, f.commits(address)...)
	for _, p := range slices.Backward(f.Ports) {
		t := f.layout.Home(p.Tensor)
		offset, inPlace := placed.tensors[t]
		switch {
		case t.Constant != nil && inPlace:
			statement("copy_flash(%s, %s, %s_BYTES);", inArena(offset, t.Type), address(t), p.Macro)
		case t.Constant != nil:
			statement("copy_flash(%s, %s, %s_BYTES);", p.ID, address(t), p.Macro)
		case inPlace:
		case p.Input && !used[t]:
			statement("(void)%s;", p.ID)
		case !p.Input && address(t) != p.ID:
			statement("memcpy(%s, %s, %s_BYTES);", p.ID, address(t), p.Macro)
		}
	}
	return e
}

// address returns a C expression for a port, or for a constant as a flash_t.
func (f *file) address(t *integer.Tensor) string {
	if f.addresses[t] == "" {
		id := fmt.Sprint("constant", len(f.addresses))
		f.addresses[t] = at(id)
		f.define("\n/* %s */\n", quote(t.Name))
		array(f, codeType(t.Type), id, t.Constant)
	}
	return f.addresses[t]
}
