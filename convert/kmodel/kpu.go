package kmodel

import (
	"fmt"

	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// The KPU's limits.
const (
	minSide     = 4
	maxHeight   = 256
	maxWidth    = 512
	maxChannels = 1024
	loadWeights = 30 << 10 // that it holds at a time
	maxLoads    = 64
	valueBits   = 36 // after batch norm
	addBits     = 32 // of batch norm's offset
	mulBits     = 24 // of its multiplier
)

// Conv is one pass of the KPU: a convolution with stride 1 and same padding,
// batch norm, activation and pooling. With x and w the codes under the window,
//
//	sum = Σxw + (PerInput applied to Σx) + (PerWeight applied to Σw) + Offset × channels summed.
type Conv struct {
	Flags     uint32
	Main      uint32 // where the result is also copied, if Flags is 1
	In, Out   uint32 // lines of the KPU's memory
	From, To  Shape
	Depthwise bool
	Side      int // of the kernel: 1 or 3
	Pool      Pool
	Padding   uint8
	// PerInput holds the weights' bias, and PerWeight the input's.
	PerInput, PerWeight Linear
	Offset              int64
	Weights             []uint16 // by output channel, input channel, row, column
	Norms               []Linear // for each output channel
	Activation          [16]Segment
}

// A Linear takes x to (x × Multiplier >> Shift) + Add.
type Linear struct{ Multiplier, Shift, Add int64 }

func (l Linear) apply(x int64) int64 { return x*l.Multiplier>>l.Shift + l.Add }

// A Segment is a piece of an activation. The last with Start ≤ x gives
// (x − Start) × Multiplier, shifted with a carry, plus Add, saturated.
type Segment struct {
	Start int64
	Linear
}

// A Pool is how the KPU shrinks its result.
type Pool uint8

// The pools, named by their window. Those that end in Step1 keep the size.
const (
	NoPool Pool = iota
	Max2
	Mean2
	Max4
	Mean4
	TopLeft2
	TopRight2
	TopLeft4
	Mean2Step1
	Max2Step1
)

var pools = [...]struct {
	side, stride, left int
	mean               bool
}{
	NoPool: {1, 1, 0, false}, TopLeft2: {1, 2, 0, false}, TopRight2: {1, 2, 1, false}, TopLeft4: {1, 4, 0, false},
	Max2: {2, 2, 0, false}, Max4: {4, 4, 0, false}, Max2Step1: {2, 1, 0, false},
	Mean2: {2, 2, 0, true}, Mean4: {4, 4, 0, true}, Mean2Step1: {2, 1, 0, true},
}

func (l *Conv) spans() (in, out []span) {
	out = []span{{&l.Out, l.To, kpuCodes}}
	if l.Flags&toMain != 0 {
		out = append(out, span{&l.Main, l.To, codes})
	}
	return []span{{&l.In, l.From, kpuCodes}}, out
}

// summed returns the number of input channels that an output channel reads.
func (l *Conv) summed() int {
	if l.Depthwise {
		return 1
	}
	return int(l.From.Channels)
}

// depth returns the number of weights of an output channel.
func (l *Conv) depth() int { return l.summed() * l.Side * l.Side }

// loads returns how many output channels the KPU works on at a time, and in
// how many rounds.
func (l *Conv) loads() (channels, rounds int) {
	channels = min(int(l.To.Channels), loadWeights/l.depth())
	return channels, (int(l.To.Channels)-1)/channels + 1
}

func (l *Conv) check() error {
	n := int(l.To.Channels)
	switch {
	case l.Side != 1 && l.Side != 3 || int(l.Pool) >= len(pools):
		return fmt.Errorf("want a kernel of side 1 or 3 and a pool below %d, got %d and %d", len(pools), l.Side, l.Pool)
	case l.To.size() == 0 || l.From.Channels == 0 || l.To.Height > l.From.Height || l.To.Width > l.From.Width ||
		l.Depthwise && l.From.Channels != l.To.Channels:
		return fmt.Errorf("an input of %+v cannot give an output of %+v", l.From, l.To)
	case len(l.Weights) != n*l.depth() || len(l.Norms) != n:
		return fmt.Errorf("want %d weights and %d norms, got %d and %d", n*l.depth(), n, len(l.Weights), len(l.Norms))
	}
	return l.checkLimits()
}

// checkLimits needs only the shapes and the kind of kernel.
func (l *Conv) checkLimits() error {
	switch {
	case l.From.Channels > maxChannels:
		return fmt.Errorf("the KPU reads up to %d channels, got %d: use fewer", maxChannels, l.From.Channels)
	case l.To.Channels > maxChannels:
		return fmt.Errorf("the KPU writes up to %d channels at a time, got %d", maxChannels, l.To.Channels)
	case l.From.Height > maxHeight || l.From.Width > maxWidth:
		return fmt.Errorf("the KPU takes images up to %d high and %d wide, got %d by %d: use a smaller one",
			maxHeight, maxWidth, l.From.Height, l.From.Width)
	}
	channels, rounds := l.loads()
	if rounds > maxLoads {
		return fmt.Errorf("the KPU can load the weights of %d such filters at a time, got %d",
			channels*maxLoads, l.To.Channels)
	}
	return nil
}

func (l *Conv) compute(y []byte, x [][]byte, s *parallel.Scratch) {
	// With its border on each plane, a tap is one shifted run of memory.
	width, height, border := int(l.From.Width), int(l.From.Height), l.Side/2
	pitch := width + 2*border
	plane, run := pitch*(height+2*border), (height-1)*pitch+width
	padded := parallel.Borrow[uint8](s, plane*int(l.From.Channels))
	shapes.Fill(padded, l.Padding)
	for c := range int(l.From.Channels) {
		shapes.CopyRows(padded[c*plane+border*pitch+border:], pitch, x[0][c*width*height:], width, height, width)
	}
	convolve := func(sums []int64, planes []uint8, weights []uint16, zero uint16) {
		clear(sums)
		for i, w := range weights {
			c, tap := i/(l.Side*l.Side), i%(l.Side*l.Side)
			if w == zero {
				continue
			}
			for j, code := range planes[c*plane+tap/l.Side*pitch+tap%l.Side:][:len(sums)] {
				sums[j] += int64(code) * (int64(w) - int64(zero))
			}
		}
	}

	const usual = 128 // our code for zero, which is skipped and then made up for
	products := parallel.Borrow[int64](s, run)
	inputs := parallel.Borrow[int64](s, run)
	activated := parallel.Borrow[uint8](s, run)
	ones := parallel.Borrow[uint16](s, l.depth())
	shapes.Fill(ones, 1)
	for c, norm := range l.Norms {
		planes, weights := padded, l.Weights[c*len(ones):][:len(ones)]
		if l.Depthwise {
			planes = padded[c*plane:]
		}
		if l.Depthwise || c == 0 {
			convolve(inputs, planes, ones, 0)
		}
		convolve(products, planes, weights, usual)
		total := int64(0)
		for _, w := range weights {
			total += int64(w)
		}
		constant := l.PerWeight.apply(total) + l.Offset*int64(l.summed())
		for i, sum := range products {
			activated[i] = l.activate(norm.apply(sum + usual*inputs[i] + l.PerInput.apply(inputs[i]) + constant))
		}
		l.shrink(y[c*l.To.pixels():][:l.To.pixels()], activated, pitch)
	}
}

func (l *Conv) activate(x int64) uint8 {
	i := len(l.Activation) - 1
	for i > 0 && l.Activation[i].Start > x {
		i--
	}
	s := &l.Activation[i]
	return saturate(carry((x-s.Start)*s.Multiplier, uint(s.Shift)) + s.Add)
}

// shrink pools one channel, whose rows lie pitch apart. Its edges repeat.
func (l *Conv) shrink(y, x []uint8, pitch int) {
	p := pools[l.Pool]
	for i := range y {
		top, left := i/int(l.To.Width)*p.stride, i%int(l.To.Width)*p.stride+p.left
		largest, sum := uint8(0), 0
		for row := top; row < top+p.side; row++ {
			for column := left; column < left+p.side; column++ {
				code := x[min(row, int(l.From.Height)-1)*pitch+min(column, int(l.From.Width)-1)]
				largest, sum = max(largest, code), sum+int(code)
			}
		}
		y[i] = largest
		if p.mean {
			y[i] = uint8(sum / (p.side * p.side))
		}
	}
}
