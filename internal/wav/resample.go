package wav

import (
	"fmt"
	"math"
	"sync"

	"gonum.org/v1/gonum/blas/blas32"
)

// The low-pass filter is a sinc under a Kaiser window. It is flat up to 0.85 of the lower of the
// two Nyquist frequencies, and from that frequency on it takes off 80 dB or more.
const (
	zeroCrossings = 36    // of the sinc, on each side
	cutoff        = 0.925 // as a share of the Nyquist frequency
	kaiserBeta    = 8.6
	tableSteps    = 1024 // from one zero crossing to the next
)

// maxRatio is the most by which a rate may be lowered. It bounds the filter's length.
const maxRatio = 1 << 10

// impulseResponse tabulates the right half of the filter.
var impulseResponse = sync.OnceValue(func() []float64 {
	table := make([]float64, zeroCrossings*tableSteps+1)
	table[0] = 1
	for i := 1; i < len(table); i++ {
		x := float64(i) / tableSteps
		window := besselI0(kaiserBeta*math.Sqrt(1-x*x/(zeroCrossings*zeroCrossings))) / besselI0(kaiserBeta)
		table[i] = window * math.Sin(math.Pi*x) / (math.Pi * x)
	}
	return table
})

// besselI0 sums the series of the modified Bessel function of order 0.
func besselI0(x float64) float64 {
	sum := 0.0
	for k, term := 1.0, 1.0; term > 1e-12*sum; k++ {
		sum += term
		term *= x * x / (4 * k * k)
	}
	return sum
}

// filterAt returns the filter's value x zero crossings from its middle.
func filterAt(table []float64, x float64) float64 {
	position := math.Abs(x) * tableSteps
	i := int(position)
	if i >= len(table)-1 {
		return 0
	}
	return table[i] + (position-float64(i))*(table[i+1]-table[i])
}

// Len returns the number of frames that the sound has at a sample rate.
func (f *File) Len(rate int) int {
	return int((int64(f.Frames)*int64(rate) + int64(f.Rate) - 1) / int64(f.Rate))
}

// Fits returns an error unless [File.Read] can give the sound that rate and those channels.
// Several channels can be mixed into one, and one can be copied into two.
func (f *File) Fits(rate, channels int) error {
	switch {
	case channels != f.Channels && channels != 1 && (channels != 2 || f.Channels != 1):
		return fmt.Errorf("%s: want %d channels, got %d", f.Path, channels, f.Channels)
	case rate < 1 || rate > MaxRate || f.Rate/rate > maxRatio:
		return fmt.Errorf("%s: cannot resample from %d Hz to %d Hz", f.Path, f.Rate, rate)
	}
	return nil
}

// Read fills dst with the sound at a sample rate, from frame first on at that rate. Beyond its end
// there is silence. At the file's own rate the samples are not filtered. It is safe for concurrent use.
func (f *File) Read(dst []float32, first, rate, channels int) error {
	if err := f.Fits(rate, channels); err != nil {
		return err
	}
	if rate == f.Rate {
		return f.read(dst, first, channels)
	}
	clear(dst)
	frames := min(len(dst)/channels, f.Len(rate)-first)
	if frames <= 0 {
		return nil
	}
	// Frame i of dst lies at frame whole + fraction of the file.
	locate := func(i int) (whole int, fraction float64) {
		position := int64(first+i) * int64(f.Rate)
		return int(position / int64(rate)), float64(position%int64(rate)) / float64(rate)
	}
	bandwidth := cutoff * min(1, float64(rate)/float64(f.Rate))
	reach := int(zeroCrossings/bandwidth) + 1
	taps := make([]float32, 2*reach+1)
	start, _ := locate(0)
	end, _ := locate(frames)
	src := make([]float32, (end-start+len(taps))*channels)
	if err := f.read(src, start-reach, channels); err != nil {
		return err
	}

	// Frames that are a period apart have the same fraction, and so the same taps.
	table, period := impulseResponse(), rate/gcd(rate, f.Rate)
	for phase := range min(period, frames) {
		_, fraction := locate(phase)
		for k := range taps {
			taps[k] = float32(bandwidth * filterAt(table, bandwidth*(float64(k-reach)-fraction)))
		}
		for i := phase; i < frames; i += period {
			whole, _ := locate(i)
			for c := range channels {
				dst[i*channels+c] = dot(taps, src[(whole-start)*channels+c:], channels)
			}
		}
	}
	return nil
}

// dot returns the sum of taps[k] × x[k × stride].
func dot(taps, x []float32, stride int) float32 {
	return blas32.Implementation().Sdot(len(taps), taps, 1, x, stride)
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}
