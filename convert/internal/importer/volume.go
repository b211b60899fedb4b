package importer

import (
	"slices"

	"github.com/go-qat/qat/layers"
)

// isVolume reports whether x is a batch of volumes.
func (x Value) isVolume() bool { return !x.unbatched && len(x.shape) == 4 }

// A volumeSlide is a checked window over a volume.
type volumeSlide struct {
	Window
	x       Value    // with channels last
	margins [][2]int // of each of its axes
	pixels  []int    // of the result
	// padded says that there is padding, and same that it is what Keras calls "same".
	padded, same bool
}

func (b *Builder) slideVolume(x Value, w Window) volumeSlide {
	s := volumeSlide{Window: b.Complete(x, w), x: b.channelsLast(x), same: true}
	if b.err != nil {
		return s
	}
	_, pixels := splitChannels(b, x.shape)
	var margins [][2]int
	for i, n := range pixels {
		span, stride := (s.Size[i]-1)*s.Dilations[i]+1, s.Strides[i]
		total := max((n-1)/stride*stride+span-n, 0)
		pad, same := [2]int{s.Pads[i], s.Pads[3+i]}, [2]int{total / 2, total - total/2}
		switch w.Same {
		case After:
			pad = same
		case Before:
			pad = [2]int{same[1], same[0]}
		}
		s.padded, s.same = s.padded || pad != [2]int{}, s.same && pad == same
		margins, s.pixels = append(margins, pad), append(s.pixels, (n+pad[0]+pad[1]-span+stride)/stride)
	}
	s.margins = joinChannels(b, [2]int{}, margins)
	return s
}

func (b *Builder) convVolume(x Value, kernel *Constant, bias []float32, w Window, groups int) Value {
	w.Size = kernel.Shape[:3]
	s, filters := b.slideVolume(x, w), kernel.Shape[4]
	if groups < 1 || filters%groups != 0 || kernel.Shape[3]*groups != b.channels(x) {
		b.Fail("a kernel of shape %v in %d groups does not fit shape %s", kernel.Shape, groups, b.shapeText(x))
	}
	if b.err != nil {
		return x
	}
	l := &layers.Conv3D{
		KernelSize: s.Size, Strides: s.Strides, DilationRate: s.Dilations, Padding: "same",
		Filters: filters, Groups: groups, NoBias: bias == nil,
	}
	if !s.same {
		l.Padding, s.x = "valid", b.zeroPad(s.x, s.margins)
	}
	b.setKernel(l, kernel, bias)
	return b.apply(l, s.x).shaped(joinChannels(b, filters, s.pixels))
}

func (b *Builder) poolVolume(op Reduction, x Value, p Pool) Value {
	s := b.slideVolume(x, p.Window)
	if b.err != nil {
		return x
	}
	l := &layers.MaxPooling2D{PoolSize: s.Size, Strides: s.Strides, Padding: "valid"}
	switch {
	case p.Ceil || slices.Max(s.Dilations) > 1 || slices.Max(s.Pads) >= slices.Max(s.Size):
		b.Fail("want a window over a volume without dilation or ceil_mode, and less padding than its size")
	case !s.padded:
	case op == Mean && p.CountPads:
		s.x = b.zeroPad(s.x, s.margins)
	case s.same:
		l.Padding = "same"
	case op == Max:
		s.x = b.extend(s.x, s.margins, Edge)
	default:
		b.Fail("want a mean over a volume that counts its padding, or keeps its size")
	}
	shape := joinChannels(b, b.channels(x), s.pixels)
	if op == Max {
		return b.apply((*layers.MaxPooling3D)(l), s.x).shaped(shape)
	}
	return b.apply((*layers.AveragePooling3D)(l), s.x).shaped(shape)
}
