package quantizers

import (
	"errors"
	"math"
)

// portable is int8 affine arithmetic on scales where the roundings of all
// common runtimes agree. docs/targets.md derives the rules.
type portable struct{}

func (portable) Name() string           { return "portable" }
func (portable) MaxActivationBits() int { return 8 }
func (portable) Rules() Rules           { return Rules{WideTensors: true} }

func (portable) Format(step float32, below int32, bits int) Format {
	return affineFormat(step, below, bits)
}

// Channel looks for a factor k and an even divisor d with k/d near the ideal
// multiplier, so that the channel computes away(k × accumulator / d).
func (portable) Channel(in, out Format, step float64, largest int32) Channel {
	if anyWide(in, out) {
		return micro{}.Channel(in, out, step, largest)
	}
	ideal := float64(in.Scale) * step / float64(out.Scale)
	room := 127 / largest
	// With k even and d/2 odd no accumulator lands on a half, which also suits
	// the kernels that round negative halves up.
	stride := int32(1)
	if room > 1 && out.Min < out.Zero {
		stride = 2
	}

	// A whole multiplier needs no rounding. From 255 up, all of them saturate.
	scale := float32(min(math.Ceil(ideal), 255) * float64(out.Scale) / float64(in.Scale))
	best := Channel{1, scale, multiplier(in.Scale, scale, out.Scale)}
	gap := func(c Channel) float64 { return math.Abs(c.Step()/step - 1) }
	for k := stride; k <= room && gap(best) > 1.0/2048; k += stride {
		wanted := float64(k) / ideal
		// A byte of weights has no room for a smaller step, so its divisor only falls.
		first := int32(min(wanted*(1+0x1p-20), maxDivisor))
		if room > 1 {
			first += stride
		}
		for d := first &^ 1; d >= 2; d -= 2 {
			if stride == 2 && d%4 != 2 {
				continue
			}
			if c, ok := divide(in, out, d); ok {
				c.Factor = k
				if gap(c) < gap(best) {
					best = c
				}
				break
			}
			d -= d >> 7 &^ 1 // the divisors that fail come in bands
		}
		if wanted > maxDivisor {
			break
		}
	}
	return best
}

// maxDivisor keeps every accumulator that does not saturate exact in a float32.
const maxDivisor = 1 << 15

// divide returns a channel that computes away(accumulator / d).
func divide(in, out Format, d int32) (Channel, bool) {
	scale := float32(float64(out.Scale) / (float64(in.Scale) * float64(d)))
	for range 4 {
		if divides(in.Scale, scale, out, d) {
			return Channel{1, scale, multiplier(in.Scale, scale, out.Scale)}, true
		}
		scale = math.Nextafter32(scale, math.MaxFloat32)
	}
	return Channel{}, false
}

// divides reports whether a×b/out.Scale is (1+ε)/d however a runtime forms it,
// with ε large enough to break ties and too small to move them.
func divides(a, b float32, out Format, d int32) bool {
	// A double rounding moves each threshold by 1/(2×mantissa) accumulator units.
	mantissa, _ := math.Frexp(1 / float64(d))
	slack := 1 - 0.5/mantissa
	if d == 2 {
		slack = 0.5 // no second rounding
	}
	span, product := float64(out.Reach())*float64(d), float32(a*b)
	for _, m := range [...]float64{
		float64(a) * float64(b) / float64(out.Scale),
		float64(product) / float64(out.Scale),
		float64(product / out.Scale),
	} {
		epsilon := float64(m*float64(d)) - 1
		if epsilon <= 0x1p-24 || (epsilon+0x1p-30)*span >= slack || (epsilon+0x1p-24)*span >= 1 {
			return false
		}
	}
	return true
}

// Product raises the output's scale until it divides by an even number.
func (portable) Product(a, b, out Format) (Rescale, float32, error) {
	if anyWide(a, b, out) {
		return micro{}.Product(a, b, out)
	}
	unit := float64(a.Scale) * float64(b.Scale)
	for d := int32(min(math.Ceil(float64(out.Scale)/unit/2)*2, maxDivisor/4)); d <= maxDivisor; d += 2 {
		out.Scale = float32(unit * float64(d))
		for range 4 {
			if divides(a.Scale, b.Scale, out, d) {
				return multiplier(a.Scale, b.Scale, out.Scale), out.Scale, nil
			}
			out.Scale = math.Nextafter32(out.Scale, 0)
		}
	}
	return Rescale{}, 0, errors.New("found no output scale at which all runtimes multiply alike")
}

// Sum raises the output's scale until no pair of codes comes near a tie. The sums
// of two bytes can lie too densely for that between a few narrow codes. It is then
// enough that TFLite's runtimes agree, since the ONNX export can add in integers.
func (portable) Sum(a, b, out Format) (Sum, float32, error) {
	if anyWide(a, b, out) {
		return micro{}.Sum(a, b, out)
	}
	if max(a.Scale, b.Scale) >= 255*out.Scale {
		out.Scale = max(a.Scale, b.Scale) / 254 // XNNPACK refuses ratios from 256
	}
	first, ties, roundings := out.Scale, pairs{a: a, b: b}, pairs{a: a, b: b}
	const tries = 1 << 16
	for try := range 2 * tries {
		out.Scale = math.Float32frombits(math.Float32bits(first) + uint32(16*(try%tries)))
		if try < tries && !ties.clearOfTies(out) {
			continue
		}
		sum := NewSum(a.Scale, b.Scale, out.Scale, 20)
		if roundings.sumsAgree(sum, out) {
			return sum, out.Scale, nil
		}
	}
	return Sum{}, 0, errors.New("found no output scale at which all runtimes add alike")
}

// pairs are those of the codes of two operands. A pair that fails at one scale tends to
// fail at the next, so each search begins where the last one ended.
type pairs struct {
	a, b Format
	i, j int32 // where that is, from the least codes
}

// all reports whether ok holds for every pair, less the zero points, given its real sum at the output's scale.
func (p *pairs) all(out Format, ok func(x, y int64, sum float64) bool) bool {
	a, b := p.a, p.b
	ra, rb := float64(a.Scale)/float64(out.Scale), float64(b.Scale)/float64(out.Scale)
	rows, columns := a.Max-a.Min+1, b.Max-b.Min+1
	for range rows * columns {
		x, y := int64(a.Min-a.Zero+p.i), int64(b.Min-b.Zero+p.j)
		if !ok(x, y, float64(x)*ra+float64(y)*rb) {
			return false
		}
		p.j++
		if p.j == columns {
			p.i, p.j = (p.i+1)%rows, 0
		}
	}
	return true
}

// clearOfTies reports whether float32 noise, as in ONNX Runtime, cannot
// change the rounding of any sum.
func (p *pairs) clearOfTies(out Format) bool {
	lo, hi := float64(out.Min-out.Zero), float64(out.Max-out.Zero)
	return p.all(out, func(_, _ int64, sum float64) bool {
		return sum <= lo || sum >= hi || math.Abs(sum-math.Floor(sum)-0.5) >= 0x1p-14
	})
}

// sumsAgree reports whether TFLite's and XNNPACK's sums both round exactly.
func (p *pairs) sumsAgree(s Sum, out Format) bool {
	ra, rb := float64(p.a.Scale/out.Scale), float64(p.b.Scale/out.Scale)
	_, exponent := math.Frexp(max(ra, rb))
	shift := min(21-exponent, 40)
	ma, mb := int64(math.RoundToEven(math.Ldexp(ra, shift))), int64(math.RoundToEven(math.Ldexp(rb, shift)))
	return p.all(out, func(x, y int64, sum float64) bool {
		want := out.Saturate(int64(math.Round(sum)))
		return out.Saturate(s.Apply(x, y)) == want && out.Saturate((x*ma+y*mb+1<<(shift-1))>>shift) == want
	})
}
