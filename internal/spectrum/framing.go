package spectrum

import (
	"fmt"
	"slices"
)

// MaxSize bounds the samples of a frame, and the size of its transform.
const MaxSize = 1 << 14

// A Framing cuts a signal into frames of Length samples, one at each Stride.
type Framing struct {
	Length, Stride int
	// Pad is how many samples go before and after the signal. They are zeros,
	// or with Reflect the signal's own, mirrored about its first and its last.
	Pad     [2]int
	Reflect bool
}

// Frames returns how many frames a signal has.
func (f Framing) Frames(samples int) int { return (f.Pad[0]+samples+f.Pad[1]-f.Length)/f.Stride + 1 }

// shape returns that of the result, with so many features for each channel.
func (f Framing) shape(in []int, features int) ([]int, error) {
	widest := max(f.Pad[0], f.Pad[1])
	switch {
	case len(in) != 2:
		return nil, fmt.Errorf("want an input of samples and channels, got shape %v", in)
	case f.Length < 1 || f.Length > MaxSize || f.Stride < 1 || f.Stride > 1<<24:
		return nil, fmt.Errorf("want frames of 1 to %d samples and a positive stride, got %d and %d",
			MaxSize, f.Length, f.Stride)
	case slices.Min(f.Pad[:]) < 0 || widest > MaxSize:
		return nil, fmt.Errorf("want 0 to %d samples of padding, got %v", MaxSize, f.Pad)
	case f.Reflect && widest >= in[0]:
		return nil, fmt.Errorf("want over %d samples, to mirror at each end, got %d", widest, in[0])
	case f.Pad[0]+in[0]+f.Pad[1] < f.Length:
		return nil, fmt.Errorf("want at least the %d samples of one frame, got %d", f.Length, in[0])
	}
	return []int{f.Frames(in[0]), in[1] * features}, nil
}

// cut returns a frame of one channel of x. That is a part of x if it can be, and else the buffer.
func cut[T int16 | float32](f Framing, buffer, x []T, frame, channel, channels int) []T {
	start, samples := frame*f.Stride-f.Pad[0], len(x)/channels
	if channels == 1 && start >= 0 && start+f.Length <= samples {
		return x[start:][:f.Length]
	}
	for i := range buffer {
		at := start + i
		if f.Reflect {
			at = min(max(at, -at), 2*(samples-1)-at)
		}
		buffer[i] = 0
		if at >= 0 && at < samples {
			buffer[i] = x[at*channels+channel]
		}
	}
	return buffer
}
