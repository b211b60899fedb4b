package csource

import "slices"

// A form is one way to compute a weighted layer: a kernel, and the constants laid out for it.
// A file holds each processor's form of a layer, and the compiler's macros choose one.
type form interface {
	// workspace returns the bytes that the function needs at work, which lies on a word.
	workspace() int
	// define prints the constants, whose names begin with id, and then
	//
	//	static void id(const IN_t *x, OUT_t *y, void *work)
	//
	// What it shares with other layers it asks of [file.need]. That may go unused, so
	// shared functions are declared SHARED.
	define(f *file, id string)
	// count adds the work of one call.
	count(t tally)
}

// A branch is a form and the processor that it is for.
type branch struct {
	form
	processor *Processor
}

// branches returns the processors' own forms of the layer, in the order of [processors].
func (w weighted) branches() (all []branch) {
	for _, p := range processors {
		if p.specialize == nil {
			continue
		}
		own := p.specialize(w)
		if own != nil {
			all = append(all, branch{own, &p})
		}
	}
	return all
}

// workspace returns the bytes of work that serve every form of the layer.
func (w weighted) workspace() int {
	bytes := general{w}.workspace()
	for _, b := range w.branches() {
		bytes = max(bytes, b.workspace())
	}
	return bytes
}

// weighted defines a function named id that runs the layer, in each of its forms.
func (f *file) weighted(id string, w weighted) string {
	branches := w.branches()
	if len(branches) == 0 || f.Model.Small || f.Scratch != 0 { // only the general kernels run in slices
		general{w}.define(f, id)
		return id
	}
	outside, directive := f.Constants, "#if"
	own := map[string]int{}
	for _, b := range branches {
		f.need(b.processor.Name)
		f.define("%s defined(%s)\n", directive, b.processor.Macro)
		f.condition += b.processor.Name + " "
		b.define(f, id)
		own[b.processor.Name] = f.Constants - outside + f.code
		f.Constants, f.code, directive = outside, 0, "#elif"
	}
	f.define("#else\n")
	f.condition += "else"
	general{w}.define(f, id)
	f.define("#endif\n")
	f.condition = ""
	// A core without a form of its own has the macros of the later processors too, and takes the first of theirs.
	extra := 0
	for _, p := range slices.Backward(processors) {
		if bytes, ok := own[p.Name]; ok {
			extra = bytes - (f.Constants - outside)
		}
		f.extraBytes[p.Name] += extra
	}
	return id
}
