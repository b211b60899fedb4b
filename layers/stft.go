package layers

import (
	"cmp"
	"math"
	"math/bits"

	"github.com/go-qat/qat/internal/spectrum"
)

func init() { register(&STFTSpectrogram{}) }

// STFTSpectrogram takes the short-time Fourier transform of each channel of a sequence. Mode is "log", which
// is the default, "magnitude", "psd", "real", "imag", "angle" or "stft". FrameLength is 256 by default,
// FrameStep half of it, and FFTLength the next power of two. Scaling is "density" by default, "spectrum"
// or "none".
//
// The transform is held in two weights, which Keras trains and this package does not.
type STFTSpectrogram struct {
	Base
	Mode        string `keras:"mode,default=log"`
	FrameLength int    `keras:"frame_length,default=256"`
	FrameStep   int    `keras:"frame_step,omitzero"`
	FFTLength   int    `keras:"fft_length,omitzero"`
	Window      Taper  `keras:"window,default=hann"`
	Periodic    bool   `keras:"periodic"`
	Scaling     string `keras:"scaling,default=density"`
	Padding     string `keras:"padding,default=valid"`
	ExpandDims  bool   `keras:"expand_dims"`
	DataFormat  string `keras:"data_format,default=channels_last"`
}

// nextPower returns the least power of two that is at least n.
func nextPower(n int) int { return 1 << bits.Len(uint(max(n, 1)-1)) }

// Emit implements [Layer].
func (l *STFTSpectrogram) Emit(b *Builder, x *Value) *Value {
	first := l.DataFormat == "channels_first"
	if len(x.Shape) != 2 || !first && l.DataFormat != "channels_last" {
		return b.Errorf(`want an input of samples and channels, with "channels_last" or "channels_first", `+
			"got shape %v with %q", x.Shape, l.DataFormat)
	}
	if first {
		x = b.transpose(x, []int{1, 0})
	}
	s := l.transform(b, x.Shape[0])
	if b.Failed() {
		return x
	}
	y := b.spectrogram(s, x, x.Shape...)
	if b.Failed() {
		return y
	}
	frames, channels, bins := y.Shape[0], x.Channels(), s.Bins()
	y = b.reshape(y, frames, channels, y.Channels()/channels)
	switch l.Mode {
	case "real":
		y = b.slice(y, 2, 0, bins, 1)
	case "imag":
		y = b.slice(y, 2, bins, bins, 1)
	}
	switch {
	case l.ExpandDims && first:
		return b.transpose(y, []int{1, 0, 2})
	case l.ExpandDims:
		return b.transpose(y, []int{0, 2, 1})
	case first:
		return b.transpose(b.reshape(y, frames, y.Size()/frames), []int{1, 0})
	}
	return b.reshape(y, frames, y.Size()/frames)
}

// transform returns the features of a signal of so many samples.
func (l *STFTSpectrogram) transform(b *Builder, samples int) *spectrum.Spec {
	length, stride := l.FrameLength, cmp.Or(l.FrameStep, l.FrameLength/2)
	size := cmp.Or(l.FFTLength, nextPower(length))
	if stride < 1 || stride > length || length > size || size < 2 || size > spectrum.MaxSize {
		b.Errorf("want 1 ≤ frame_step ≤ frame_length ≤ fft_length, and that from 2 to %d, got %d, %d and %d",
			spectrum.MaxSize, stride, length, size)
		return nil
	}
	// Keras rounds an odd size down.
	s := &spectrum.Spec{Framing: spectrum.Framing{Length: length, Stride: stride}, Size: size &^ 1, Exponent: 2}
	switch l.Padding {
	case "valid":
	case "same":
		total := max((samples-1)/stride*stride+length-samples, 0)
		s.Pad = [2]int{total / 2, total - total/2}
	default:
		b.Errorf(`want the padding "valid" or "same", got %q`, l.Padding)
	}
	const leastPower = 1e-7 // Keras's epsilon
	switch l.Mode {
	case "log":
		s.Form, s.Floor, s.Gain = spectrum.Logarithm, leastPower, 0.5
	case "magnitude":
		s.Form, s.Floor = spectrum.Root, leastPower
	case "psd":
		s.Form, s.Bands = spectrum.Energy, spectrum.OneSided(s.Bins())
	case "real", "imag", "stft":
		s.Form = spectrum.Parts
	case "angle":
		s.Form = spectrum.Angle
	default:
		b.Errorf(`want the mode "log", "magnitude", "psd", "real", "imag", "angle" or "stft", got %q`, l.Mode)
	}
	if l.Mode != "imag" {
		s.Kernels[0] = l.kernel(b, s, "real_kernel", 0)
	}
	if l.Mode != "real" {
		s.Kernels[1] = l.kernel(b, s, "imag_kernel", 1)
	}
	if !b.frozen {
		b.Notef("its kernels do not train here, as they would in Keras")
	}
	return s
}

// kernel returns the values of the weight that gives the real (part 0) or the imaginary parts.
func (l *STFTSpectrogram) kernel(b *Builder, s *spectrum.Spec, name string, part int) []float32 {
	known := len(l.variables)
	p := b.Weight(Weight{Name: name, Shape: []int{s.Length, 1, s.Bins()}})
	p.Frozen = true
	if len(l.variables) > known && b.options.Loading == 0 {
		copy(p.Data, spectrum.Kernel(l.scaledWindow(b), s.Size, part))
	}
	return p.Data
}

func (l *STFTSpectrogram) scaledWindow(b *Builder) []float32 {
	window := b.taper(l.Window, l.FrameLength, l.Periodic)
	var sum, squares float64
	for _, w := range window {
		sum, squares = sum+math.Abs(float64(w)), squares+float64(w)*float64(w)
	}
	divisor, known := map[string]float64{"density": math.Sqrt(squares), "spectrum": sum, "none": 1}[l.Scaling]
	if !known {
		b.Errorf(`want the scaling "density", "spectrum" or "none", got %q`, l.Scaling)
	}
	for i := 0; i < len(window) && l.Window != "none"; i++ {
		window[i] /= float32(divisor)
	}
	return window
}
