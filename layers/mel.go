package layers

import (
	"cmp"
	"math"

	"github.com/go-qat/qat/internal/spectrum"
)

func init() { register(&MelSpectrogram{}, &MFCC{}) }

// MelSpectrogram turns samples into the energies of mel bands, with the shape (bands, frames). Frames are
// centred, with the signal mirrored at its ends. The defaults are Keras's: an FFTLength of 2048 and a
// SequenceLength of the same, a SequenceStride of 512, 128 bands from 20 Hz to half of the 16 kHz
// SamplingRate, squared magnitudes, and decibels down to a TopDB of 80 below the sample's loudest.
type MelSpectrogram struct {
	Base
	FFTLength      int     `keras:"fft_length,default=2048"`
	SequenceStride int     `keras:"sequence_stride,default=512"`
	SequenceLength int     `keras:"sequence_length,omitzero"`
	Window         Taper   `keras:"window,default=hann"`
	SamplingRate   int     `keras:"sampling_rate,default=16000"`
	NumMelBins     int     `keras:"num_mel_bins,default=128"`
	MinFreq        Number  `keras:"min_freq,default=20"`
	MaxFreq        float64 `keras:"max_freq,omitzero"`
	NoPowerToDB    bool    `keras:"power_to_db,not"`
	TopDB          Number  `keras:"top_db,default=80"`
	MagExp         Number  `keras:"mag_exp,default=2"`
	MinPower       Number  `keras:"min_power,default=1e-10"`
	RefPower       Number  `keras:"ref_power,default=1"`
}

// Emit implements [Layer].
func (l *MelSpectrogram) Emit(b *Builder, x *Value) *Value {
	if len(x.Shape) != 1 {
		return b.Errorf("want an input of samples alone, with no axis for channels, got shape %v", x.Shape)
	}
	length := cmp.Or(l.SequenceLength, l.FFTLength)
	s := b.melBands(melSettings{
		length: length, stride: l.SequenceStride, size: l.FFTLength, window: l.Window, rate: l.SamplingRate,
		bands: l.NumMelBins, lo: b.float(l.MinFreq), hi: l.MaxFreq, exponent: b.float(l.MagExp),
	})
	if b.Failed() {
		return x
	}
	// Keras centres the window in the transform. Magnitudes do not tell where it lies.
	half, spare := l.FFTLength/2, l.FFTLength-length
	s.Pad, s.Reflect = [2]int{half - spare/2, half - (spare+1)/2}, true
	if l.Window == "none" && spare > 0 || length%2 == 1 && (l.Window == "hann" || l.Window == "hamming") {
		b.Notef("its window is the one that Keras has on JAX and PyTorch, and differs on TensorFlow")
	}
	if !l.NoPowerToDB {
		l.decibels(b, s)
	}
	return b.transpose(b.spectrogram(s, x, x.Size(), 1), []int{1, 0})
}

func (l *MelSpectrogram) decibels(b *Builder, s *spectrum.Spec) {
	s.Form, s.Gain, s.Floor, s.Range = spectrum.Logarithm, 10/math.Ln10, b.float(l.MinPower), b.float(l.TopDB)
	if !(s.Floor > 0 && s.Range > 0) {
		b.Errorf("want a positive min_power and top_db, got %v and %v", s.Floor, s.Range)
	}
	s.Offset = -10 * math.Log10(max(math.Abs(b.float(l.RefPower)), s.Floor))
	const widest = 200 // decibels, which no recording spans
	if s.Range < widest {
		b.Notef("top_db counts from the loudest point of each sample, and not of the whole batch as in Keras")
	}
}

// MFCC turns samples into mel-frequency cepstral coefficients, with the shape (frames, coefficients),
// as the functions of tf.signal do. It is not in Keras. Nothing is padded, and each frame stands alone.
//
// By default frames of 480 samples at 16 kHz begin 320 apart, FFTLength is the next power of two, and the
// magnitudes fall into 40 bands from 20 Hz to half of the rate. The first 13 coefficients are taken
// of their natural logarithms, after adding an Epsilon of 1e-6. With NoDCT the result is those logarithms.
type MFCC struct {
	Base
	FrameLength     int     `keras:"frame_length,default=480"`
	FrameStep       int     `keras:"frame_step,default=320"`
	FFTLength       int     `keras:"fft_length,omitzero"`
	Window          Taper   `keras:"window,default=hann"`
	SamplingRate    int     `keras:"sampling_rate,default=16000"`
	NumMelBins      int     `keras:"num_mel_bins,default=40"`
	NumCoefficients int     `keras:"num_coefficients,default=13"`
	MinFreq         Number  `keras:"min_freq,default=20"`
	MaxFreq         float64 `keras:"max_freq,omitzero"`
	MagExp          Number  `keras:"mag_exp,default=1"`
	Epsilon         Number  `keras:"epsilon,default=1e-6"`
	NoDCT           bool    `keras:"dct,not"`
}

// Emit implements [Layer].
func (l *MFCC) Emit(b *Builder, x *Value) *Value {
	if x.Size() != x.Shape[0] || len(x.Shape) > 2 {
		return b.Errorf("want an input of samples with one channel or none, got shape %v", x.Shape)
	}
	s := b.melBands(melSettings{
		length: l.FrameLength, stride: l.FrameStep, size: cmp.Or(l.FFTLength, nextPower(l.FrameLength)),
		window: l.Window, rate: l.SamplingRate,
		bands: l.NumMelBins, lo: b.float(l.MinFreq), hi: l.MaxFreq, exponent: b.float(l.MagExp),
	})
	if b.Failed() {
		return x
	}
	s.Form, s.Gain, s.Epsilon = spectrum.Logarithm, 1, b.float(l.Epsilon)
	switch {
	case !(s.Epsilon > 0):
		return b.Errorf("want a positive epsilon, got %v", s.Epsilon)
	case l.NoDCT:
	case l.NumCoefficients < 1 || l.NumCoefficients > l.NumMelBins:
		return b.Errorf("want 1 to %d coefficients, which is num_mel_bins, got %d", l.NumMelBins, l.NumCoefficients)
	case b.reserveConstants(l.NumCoefficients * l.NumMelBins):
		s.Cosines = spectrum.Cosines(l.NumCoefficients, l.NumMelBins)
	}
	return b.spectrogram(s, x, x.Size(), 1)
}

type melSettings struct {
	length, stride, size int
	window               Taper
	rate, bands          int
	lo, hi, exponent     float64 // hi is 0 for half of the rate
}

// melBands returns the energies of mel bands, of frames without padding.
func (b *Builder) melBands(m melSettings) *spectrum.Spec {
	m.hi = cmp.Or(m.hi, float64(m.rate/2))
	switch {
	case m.length < 1 || m.size < max(m.length, 2) || m.size > spectrum.MaxSize:
		b.Errorf("want frames of at most fft_length samples, and that from 2 to %d, got %d and %d",
			spectrum.MaxSize, m.length, m.size)
	case m.bands < 1 || m.bands > spectrum.MaxSize:
		b.Errorf("want 1 to %d mel bins, got %d", spectrum.MaxSize, m.bands)
	case m.rate < 1 || !(m.lo >= 0 && m.lo < m.hi):
		b.Errorf("want a positive sampling_rate and 0 ≤ min_freq < max_freq, got %d, %v and %v", m.rate, m.lo, m.hi)
	case !(m.exponent > 0):
		b.Errorf("want a positive mag_exp, got %v", m.exponent)
	}
	if b.Failed() || !b.reserveConstants(3*m.size+m.bands) {
		return nil
	}
	return &spectrum.Spec{
		Framing: spectrum.Framing{Length: m.length, Stride: m.stride}, SampleRate: m.rate,
		Size: m.size * (1 + m.size%2), Window: b.taper(m.window, m.length, true),
		Form: spectrum.Energy, Bands: spectrum.Mel(m.bands, m.size, float64(m.rate), m.lo, m.hi), Exponent: m.exponent,
	}
}

// SampleRate returns the rate in hertz at which the model takes sound, or 0. That is the rate
// of its InputScaling, or else of its first [MelSpectrogram] or [MFCC].
func (m *Model) SampleRate() int {
	return cmp.Or(m.InputScaling.SampleRate, m.plans.Float.SampleRate())
}
