package csource

import (
	"cmp"
	"strings"
)

// A Processor is a family of cores for which the C has code of its own. One file
// holds the code of all, and the compiler's macros choose among them.
//
// A kernel that can differ is printed by {{paths "KERNEL" .}}. Its portable form
// is the template "portable/KERNEL". A processor replaces that by defining
// "NAME/KERNEL" in templates/NAME.tmpl, and prints nothing there for the types
// that it leaves to the portable form. The template "NAME" defines Macro.
type Processor struct {
	Name string
	// Macro is defined in C that is compiled for the processor.
	Macro string

	// specialize returns the processor's own form of a layer, or nil if it has none.
	specialize func(w weighted) form
	// rates has the time of each unit of [Work], where that has been measured.
	rates map[string]float64

	objectBytes int // the most that one array may take, if there is a limit
}

var (
	// CortexM4 stands for the Arm cores with the DSP extension.
	CortexM4 = Processor{Name: "cortex-m4", Macro: "ARM_DSP_INSTRUCTIONS", specialize: dspForm, rates: m4Rates}
	// CortexM55 stands for the Arm cores with the Helium vector extension.
	CortexM55 = Processor{Name: "cortex-m55", Macro: "ARM_HELIUM", specialize: heliumForm, rates: m55Rates}
	// The scalar cores have 32 bits, and multiply one pair of numbers at a time.
	scalar = Processor{Name: "scalar", Macro: "SCALAR_CORE", specialize: scalarForm}
	// An AVR's pointers do not reach its flash, and its objects end at 32767 bytes.
	avr = Processor{Name: "avr", Macro: "__AVR__", objectBytes: 1<<15 - 8}

	// Where the macros of two are defined, the first has its way.
	processors = []Processor{CortexM55, CortexM4, scalar, avr}
)

// formOf returns the form of a layer that the processor runs: its own, or else the first of a later processor.
func (p Processor) formOf(w weighted, small bool) form {
	if small {
		return general{w}
	}
	for _, b := range w.branches() {
		if b.processor.Name == p.Name || b.processor.Name != CortexM55.Name {
			return b.form
		}
	}
	return general{w}
}

// objectBytes returns the size of the largest array that every processor takes whole.
func objectBytes() (least int) {
	for _, p := range processors {
		if p.objectBytes != 0 {
			least = min(cmp.Or(least, p.objectBytes), p.objectBytes)
		}
	}
	return least
}

// paths returns each processor's form of a kernel under its #ifdef, and last the portable form.
func (p printer) paths(kernel string, data any) string {
	var text, ends string
	for _, processor := range processors {
		name := processor.Name + "/" + kernel
		if p.templates.Lookup(name) == nil {
			continue
		}
		form := p.render(name, data)
		if form == "" {
			continue
		}
		gap := "" // a form that begins with a blank line is set off by more
		if strings.HasPrefix(form, "\n") {
			gap = "\n"
		}
		text += gap + "#ifdef " + processor.Macro + "\n" + form + gap + "#else\n"
		ends = gap + "#endif\n" + ends
	}
	return text + p.render("portable/"+kernel, data) + ends
}
