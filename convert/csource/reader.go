package csource

import (
	"fmt"
	"strings"

	"github.com/go-qat/qat/integer"
)

// A reader tells the templates how a layer's window lies on its input.
type reader struct {
	ID      string
	In, Out []int
	integer.Window
	Zero   int32
	Pixels int
	// The codes under a window are Runs runs of Run bytes. Each begins Apart bytes after the
	// one before.
	Runs, Run, Apart int
	// Inside is the C condition on row and column, those of the first tap, under which the runs
	// can be read where they lie. Otherwise they are copied to a patch.
	Inside string
}

func (w weighted) reader(id string) reader {
	r := reader{
		ID: id, In: w.in, Out: w.out, Window: w.Window, Zero: w.Inputs[0].Zero, Pixels: w.pixels(),
		Runs: w.Size[0], Run: w.Size[1] * w.in[2], Apart: w.Dilation[0] * w.in[1] * w.in[2],
	}
	var limits []string
	for axis, name := range []string{"row", "column"} {
		last := w.in[axis] - w.Span(axis)
		if w.Pad[axis][0] > 0 {
			limits = append(limits, name+" >= 0")
		}
		if (w.out[axis]-1)*w.Stride[axis]-w.Pad[axis][0] > last {
			limits = append(limits, fmt.Sprint(name, " <= ", last))
		}
	}
	r.Inside = strings.Join(limits, " && ")
	if w.Size[1] > 1 && w.Dilation[1] > 1 {
		r.Inside = "0"
	}
	if r.Run == r.Apart || r.Inside == "0" {
		r.Runs, r.Run = 1, r.Runs*r.Run
	}
	return r
}

// Dense reports whether the window of pixel i is just the i-th run of the input.
func (r reader) Dense() bool {
	return r.Inside == "" && r.Runs == 1 && r.Pixels*r.Run == r.In[0]*r.In[1]*r.In[2] &&
		(r.Pixels == 1 || r.Size == [2]int{1, 1})
}

// First returns the C for the first of n pixels that begin at next, or earlier if fewer are left.
func (r reader) First(n int) string {
	if r.Pixels%n == 0 {
		return "next"
	}
	return fmt.Sprintf("next < %d ? next : %[1]d", r.Pixels-n)
}

// patchBytes returns the workspace for a window that cannot be read in place.
func (r reader) patchBytes() int {
	if r.Inside == "" {
		return 0
	}
	return r.Runs * r.Run
}

// runsInRow returns the number of runs in each row of a window.
func (w weighted) runsInRow() int {
	if w.Dilation[1] > 1 {
		return w.Size[1]
	}
	return 1
}

// defineReader defines id_window, which finds the codes under the window of an output pixel.
func (f *file) defineReader(id string, w weighted) reader {
	r := w.reader(id)
	if r.Inside != "" {
		f.need("patch")
		runs, pixel := w.runsInRow(), w.in[2]
		f.define("static const patch_t %s_shape = {%d, %d, %d, %d, %d, %d, %d, %d};\n", id, w.in[0], w.in[1]*pixel,
			w.Size[0], w.Dilation[0], runs, w.Size[1]/runs*pixel, w.Dilation[1]*pixel, r.Zero)
	}
	f.define("%s", f.render("reader", r))
	return r
}

// asRow returns a layer on a single column as one on a row, and any other as it is.
func (w weighted) asRow() weighted {
	if w.in[1] != 1 || w.Pad[1] != [2]int{} {
		return w
	}
	row := *w.Conv
	row.Window = integer.Window{
		Size: [2]int{1, w.Size[0]}, Stride: [2]int{1, w.Stride[0]},
		Dilation: [2]int{1, w.Dilation[0]}, Pad: [2][2]int{1: w.Pad[0]},
	}
	w.Conv, w.in, w.out = &row, []int{1, w.in[0], w.in[2]}, []int{1, w.out[0], w.out[2]}
	return w
}

// vector reports whether the layer multiplies all of its input, as it lies, by a matrix.
func (w weighted) vector() bool { return w.pixels() == 1 && w.Groups == 1 && w.reader("").Dense() }

// offsets returns the distance of each tap from the first.
func (w weighted) offsets() (offsets []int) {
	for i := range w.Size[0] {
		for j := range w.Size[1] {
			offsets = append(offsets, (i*w.Dilation[0]*w.in[1]+j*w.Dilation[1])*w.in[2])
		}
	}
	return offsets
}

// inside returns the outputs along an axis whose windows miss the padding.
func (w weighted) inside(axis int) (first, end int) {
	pad, stride := w.Pad[axis][0], w.Stride[axis]
	first = min((pad+stride-1)/stride, w.out[axis])
	return first, max(min((w.in[axis]+pad-w.Span(axis)+stride)/stride, w.out[axis]), first)
}

// A border tells the templates which outputs of a depthwise layer have their windows inside the input.
type border struct {
	reader
	Top, Bottom, Left, Right int
	Any, All                 bool
	Offsets                  []int // of each tap from the first
}

func (w weighted) border(id string) border {
	b := border{reader: w.reader(id), Offsets: w.offsets()}
	b.Top, b.Bottom = w.inside(0)
	b.Left, b.Right = w.inside(1)
	n := (b.Bottom - b.Top) * (b.Right - b.Left)
	b.Any, b.All = n > 0, n == w.pixels()
	return b
}

// paddingBytes returns the workspace for a pixel of zero points, if any window needs it.
func (w weighted) paddingBytes() int {
	if w.border("").All {
		return 0
	}
	return w.in[2]
}
