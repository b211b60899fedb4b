package spectrum

import (
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/parallel"
)

func hann(n int) (window []float32) {
	for i := range n {
		window = append(window, float32(0.5-0.5*math.Cos(2*math.Pi*(float64(i)+0.5)/float64(n))))
	}
	return window
}

// voice returns a tone with a peak, over noise that is 40 dB weaker but at least one code.
func voice(n int, peak float64) (codes []int16, reals []float32) {
	rng := rand.New(rand.NewPCG(1, uint64(n)))
	for i := range n {
		v := peak*math.Sin(0.3*float64(i)) + max(peak/100, 1)*rng.NormFloat64()
		code := int16(min(max(math.Round(v), math.MinInt16), math.MaxInt16))
		codes, reals = append(codes, code), append(reals, float32(code)/(1<<15))
	}
	return codes, reals
}

// both returns the features of a signal in float, and in integers with a step.
func both(t testing.TB, s *Spec, codes []int16, reals []float32, step float64) (float []float32, fixed []int32) {
	t.Helper()
	in, f := []int{len(codes), 1}, s.Fixed(0x1p-15, step)
	shape, err := f.Shape(in)
	if err != nil {
		t.Fatal(err)
	}
	float, fixed = parallel.Make[float32](shape[0]*shape[1]), make([]int32, shape[0]*shape[1])
	s.Float(in).Run(float, reals, new(parallel.Scratch))
	f.Integer(in).Run(fixed, codes, math.MinInt32, math.MaxInt32, new(parallel.Scratch))
	return float, fixed
}

func TestPartsAreTheFourierTransform(t *testing.T) {
	for _, size := range []int{2, 4, 6, 8, 16, 30, 64, 256, 400, 480, 2 * 127, 2048} {
		s := &Spec{Framing: Framing{Length: size, Stride: 1}, Size: size, Window: hann(size), Form: Parts, Exponent: 2}
		codes, reals := voice(size, 20000)
		step := float64(size) * 0x1p-24
		float, fixed := both(t, s, codes, reals, step)
		for k := range s.Bins() {
			var want complex128
			for i, x := range reals {
				want += cmplx.Rect(float64(x*s.Window[i]), -2*math.Pi*float64(i*k)/float64(size))
			}
			inFloat := complex(float64(float[k]), float64(float[s.Bins()+k]))
			inFixed := complex(float64(fixed[k])*step, float64(fixed[s.Bins()+k])*step)
			// A bin can reach size/2. The twiddle factors have 24 bits or 15.
			if cmplx.Abs(inFloat-want) > float64(size)*0x1p-22 || cmplx.Abs(inFixed-want) > float64(size)*0x1p-15 {
				t.Fatalf("size %d, bin %d: want %v, got %v and %v in integers", size, k, want, inFloat, inFixed)
			}
		}
	}
}

func TestAnglesAreNearFloat(t *testing.T) {
	for _, radius := range []float64{100, 70000, 1 << 30} {
		for degrees := -179; degrees <= 180; degrees++ {
			z := cmplx.Rect(radius, float64(degrees)*math.Pi/180)
			re, im := int32(real(z)), int32(imag(z))
			got, want := float64(angle(re, im))/Radian, math.Atan2(float64(im), float64(re))
			if math.Abs(got-want) > 1e-4 { // the tangent has 15 bits, and each of four steps rounds down
				t.Fatalf("%d%+di: got %v, want %v", re, im, got, want)
			}
		}
	}
}

func decibels(size int, exponent float64) *Spec {
	return &Spec{
		Framing: Framing{Length: size, Stride: size / 2}, Size: size, Window: hann(size), Form: Logarithm,
		Bands: Mel(20, size, 16000, 20, 8000), Exponent: exponent, Floor: 1e-10, Gain: 10 / math.Ln10,
	}
}

func TestQuietAndLoudSoundKeepTheirFeatures(t *testing.T) {
	for _, size := range []int{256, 400, 512, 4096} {
		for _, exponent := range []float64{2, 1, 1.5} {
			for _, peak := range []float64{1, 30, 1000, 32000, 1e6} {
				codes, reals := voice(4*size, peak)
				const step = 0.001
				float, fixed := both(t, decibels(size, exponent), codes, reals, step)
				for i, want := range float {
					// That is under half a code of a byte that spans 80 dB.
					if math.Abs(float64(fixed[i])*step-float64(want)) > 0.15 {
						t.Fatalf("size %d, exponent %v, peak %v: want %v dB, got %v",
							size, exponent, peak, want, float64(fixed[i])*step)
					}
				}
			}
		}
	}
}

// Square waves at full scale give the greatest bins. Their phase turns those towards either part, or between them.
func TestExtremeSamplesDoNotOverflow(t *testing.T) {
	for _, size := range []int{2, 4, 6, 64, 128, 250, 254, 486, 512, MaxSize / 2, MaxSize} {
		s := &Spec{
			Framing: Framing{Length: size, Stride: 1}, Size: size, Window: slices.Repeat([]float32{1}, size),
			Form: Logarithm, Bands: []Band{{0, slices.Repeat([]float32{1}, size/2+1)}}, Exponent: 2, Gain: 1,
		}
		for _, wave := range [][2]int{{1, 0}, {2, 0}, {4, 0}, {4, 1}, {8, 0}, {8, 1}, {size, size / 8}} {
			period, phase := wave[0], wave[1]
			codes, reals := slices.Repeat([]int16{math.MinInt16}, size), slices.Repeat([]float32{-1}, size)
			for i := range codes {
				if 2*((i+phase)%period) >= period {
					codes[i], reals[i] = math.MaxInt16, 1
				}
			}
			float, fixed := both(t, s, codes, reals, 1e-3)
			if math.Abs(float64(fixed[0])-1e3*float64(float[0])) > 1 {
				t.Errorf("size %d, period and phase %v: want %v, got %d thousandths", size, wave, float[0], fixed[0])
			}
		}
	}
}

func TestSilenceIsAtTheFloor(t *testing.T) {
	s := decibels(256, 2)
	s.Floor = 1e-20 // far below one unit of an energy
	_, fixed := both(t, s, make([]int16, 256), make([]float32, 256), 0.5)
	if slices.Min(fixed) != -400 || slices.Max(fixed) != -400 {
		t.Errorf("want -200 dB as the code -400, got %v", fixed)
	}
}

func TestEveryFormIsNearFloat(t *testing.T) {
	trained := Kernel(hann(64), 64, 0)
	trained[100] += 0.01
	for name, change := range map[string]func(*Spec){
		"energy":  func(s *Spec) { s.Form = Energy },
		"root":    func(s *Spec) { s.Form, s.Bands = Root, nil },
		"range":   func(s *Spec) { s.Range, s.Offset, s.Pad, s.Reflect = 20, 3, [2]int{30, 31}, true },
		"cosines": func(s *Spec) { s.Cosines, s.Epsilon, s.Pad = Cosines(8, 20), 0.01, [2]int{5, 40} },
		"kernels": func(s *Spec) { s.Kernels = [2][]float32{Kernel(s.Window, 64, 0), Kernel(s.Window, 64, 1)} },
		"sines":   func(s *Spec) { s.Kernels[1], s.Form, s.Bands = Kernel(s.Window, 64, 1), Parts, nil },
		"trained": func(s *Spec) { s.Kernels = [2][]float32{trained, Kernel(s.Window, 64, 1)} },
	} {
		s := decibels(64, 2)
		change(s)
		codes, reals := voice(900, 5000)
		float, _ := both(t, s, codes, reals, 1)
		step := float64(max(slices.Max(float), -slices.Min(float))) / 1000
		_, fixed := both(t, s, codes, reals, step)
		for i, want := range float {
			if name == "sines" && i%66 < 33 {
				continue // the real parts, which the layer leaves out
			}
			if math.Abs(float64(fixed[i])-float64(want)/step) > 1.5 { // of 1000 codes
				t.Fatalf("%s: feature %d: want %v, got %v", name, i, want, float64(fixed[i])*step)
			}
		}
		direct := len(s.Fixed(1, 1).Kernels) > 0
		if direct != (name == "trained") {
			t.Errorf("%s: multiplies by the kernels: %v", name, direct)
		}
	}
}

func BenchmarkFeatures(b *testing.B) {
	for _, size := range []int{256, 400, 512} {
		s, scratch := decibels(size, 2), new(parallel.Scratch)
		s.Bands = Mel(40, size, 16000, 20, 8000)
		codes, reals := voice(65*size/2, 1000) // 64 frames
		y, fixed := both(b, s, codes, reals, 1)
		in := []int{len(codes), 1}
		float, integer := s.Float(in), s.Fixed(0x1p-15, 1).Integer(in)
		b.Run(fmt.Sprint("float ", size), func(b *testing.B) {
			for b.Loop() {
				float.Run(y, reals, scratch)
			}
		})
		b.Run(fmt.Sprint("integer ", size), func(b *testing.B) {
			for b.Loop() {
				integer.Run(fixed, codes, -128, 127, scratch)
			}
		})
	}
}
