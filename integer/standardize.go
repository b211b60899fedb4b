package integer

import (
	"fmt"
	"math"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/quantizers"
)

// Standardize gives each vector on the last axis a mean of 0 and a variance of
// 1. With x the codes less their zero point, and divisions that truncate:
//
//	e    = x × Up / Down, less Σe / n unless Uncentred
//	root = √(Σe² + Epsilon), by NewtonSteps steps of root = (root + v/root) / 2 from NewtonStart
//	q    = e × Multiplier / (root × Divisor)
//	y    = q − q/2, plus the zero point, saturated.
//
// With a Length, each vector is first stretched by g = max(Length / √(Σe² + Epsilon + n), 1):
// e and root are then those of g × x and g² × Epsilon.
//
// Every value fits 32 bits, so that plain integer operators can compute it.
type Standardize struct {
	Uncentred                              bool
	Up, Down, Epsilon, Multiplier, Divisor int32
	Length                                 int32 `npz:"optional"`
}

// From NewtonStart, NewtonSteps steps reach the root of any int32 to within 1.
const (
	NewtonStart = 512
	NewtonSteps = 11
)

// NewStandardize returns the op for vectors of n codes, whose results are to be
// multiplied by gain. Epsilon is added to the variance.
func NewStandardize(in, out quantizers.Format, n int, uncentred bool, epsilon, gain float64) *Standardize {
	op := &Standardize{Uncentred: uncentred}
	for bits := 12; bits > -16; bits-- {
		op.Up, op.Down = 1<<max(bits, 0), 1<<max(-bits, 0)
		unit := math.Ldexp(float64(in.Scale), -bits)
		floor := max(math.Round(float64(n)*epsilon/unit/unit), 1)
		ratio := 2 * gain * math.Sqrt(float64(n)) / float64(out.Scale)
		_, exponent := math.Frexp(ratio)
		op.Divisor = 1 << min(max(14-exponent, 0), 14)
		op.Epsilon = int32(min(floor, math.MaxInt32))
		op.Multiplier = int32(min(math.Round(ratio*float64(op.Divisor)), math.MaxInt32))
		if op.fits(in, n) {
			break
		}
	}
	return op
}

// Stretch sets the greatest Length that fits, if Down drops bits of the codes. Down must
// allow for the longest vector that a format holds, and leaves few bits to all the others.
func (op *Standardize) Stretch(in quantizers.Format, n int) {
	if op.Down == 1 {
		return
	}
	op.Length = 1 << 14
	for op.Length > 0 && !op.fits(in, n) {
		op.Length = op.Length * 7 / 8
	}
}

// fits reports whether no value can overflow.
func (op *Standardize) fits(in quantizers.Format, n int) bool {
	reach := float64(in.Reach()) * float64(op.Up)
	largest := reach/float64(op.Down) + 1
	deviation := largest
	if !op.Uncentred {
		largest = (float64(in.Max)-float64(in.Min))*float64(op.Up)/float64(op.Down) + 2
		deviation = largest/2 + 1
	}
	squares := float64(n)*deviation*deviation + float64(op.Epsilon)
	sum := reach / float64(op.Down) * float64(n)
	if op.Length > 0 {
		// Truncating moves a vector by at most √n, and a root by less than 1.
		slack := math.Sqrt(float64(n))
		gain := max(float64(op.Length)/math.Floor(slack), 1)
		length := math.Sqrt2*(float64(op.Length)+gain) + 2*slack
		reach, sum = reach*gain, sum*gain
		squares, largest = max(squares+float64(n), length*length), max(largest, length)
	}
	return max(reach, sum, squares, largest*float64(op.Multiplier), 0x1p16*float64(op.Divisor)) < math.MaxInt32
}

func (op *Standardize) shape(l *Layer) ([]int, error) {
	if err := l.expect(1); err != nil {
		return nil, err
	}
	in := l.Inputs[0]
	positive := min(op.Up, op.Down, op.Epsilon, op.Divisor) > 0 && min(op.Multiplier, op.Length) >= 0
	if !positive || !op.fits(in.Format, in.Channels()) {
		return nil, fmt.Errorf("want positive constants with which vectors of %d codes fit 32 bits, got %+v",
			in.Channels(), *op)
	}
	return in.Shape, nil
}

func (op *Standardize) compile(l *Layer) routine {
	n, zero, out := l.Output.Channels(), l.Inputs[0].Zero, l.Output.Format
	return widened(l, func(y []int32, x [][]int32, _ *parallel.Scratch) {
		for at := 0; at < len(y); at += n {
			e, codes := y[at:][:n], x[0][at:][:n]
			squares := op.deviations(e, codes, zero, 1)
			if op.Length > 0 {
				squares = op.deviations(e, codes, zero, max(op.Length/newtonRoot(squares+int32(n)), 1))
			}
			op.scale(e, newDivisor(newtonRoot(squares)*op.Divisor), out)
		}
	})
}

// scale turns deviations into codes.
func (op *Standardize) scale(e []int32, d divisor, out quantizers.Format) {
	multiplier := op.Multiplier
	for i, deviation := range e {
		q := d.into(deviation * multiplier)
		e[i] = out.Saturate(int64(q - q/2))
	}
}

// A divisor is the inverse of a positive int32, enlarged by more than it is rounded
// and by too little to take any quotient to the next whole number.
type divisor float64

func newDivisor(d int32) divisor { return (1 + 0x1p-40) / divisor(d) }

// into returns x / d, as the processor's slower division does.
func (d divisor) into(x int32) int32 { return int32(divisor(x) * d) }

// deviations sets e for a vector that is stretched by gain, and returns Σe² + gain² × Epsilon.
func (op *Standardize) deviations(e, codes []int32, zero, gain int32) int32 {
	up, down, sum := op.Up*gain, op.Down, int32(0)
	e = e[:len(codes)]
	for i, code := range codes {
		e[i] = (code - zero) * up
		if down != 1 {
			e[i] /= down
		}
		sum += e[i]
	}
	mean, squares := sum/int32(len(e)), op.Epsilon*gain*gain
	if op.Uncentred {
		mean = 0
	}
	for i := range e {
		e[i] -= mean
		squares += e[i] * e[i]
	}
	return squares
}

// settledRoot bounds the roots that Newton's steps reach with a step to spare.
const settledRoot = 1 << 14

// newtonRoot returns what [newtonSteps] does. Once they have settled that is the whole
// part of the root, unless v is one less than a square, where they alternate.
func newtonRoot(v int32) int32 {
	root := int32(math.Sqrt(float64(v)))
	if root > 0 && root < settledRoot && v != root*(root+2) {
		return root
	}
	return newtonSteps(v)
}

func newtonSteps(v int32) int32 {
	root := int32(NewtonStart)
	for range NewtonSteps {
		root = (root + v/root) / 2
	}
	return root
}
