package kernel

import (
	"slices"

	"github.com/go-qat/qat/internal/parallel"
)

// Winograd's F(4, 3) gives a tile of four rows of a convolution's result from six products,
// and not twelve. Each product takes one component of the input and one of the kernel.
const TileRows, Components = 4, 6

// A Transform is the matrix that takes the rows of a tile to its components.
type Transform int

// The transforms. The fractions are all in the result's, so that the components of codes are whole numbers.
const (
	InputTransform Transform = iota
	KernelTransform
	ResultTransform
)

var transforms = [...][Components][]float32{
	InputTransform: {
		{4, 0, -5, 0, 1, 0},
		{0, -4, -4, 1, 1, 0},
		{0, 4, -4, -1, 1, 0},
		{0, -2, -1, 2, 1, 0},
		{0, 2, -1, -2, 1, 0},
		{0, 4, 0, -5, 0, 1},
	},
	KernelTransform: {
		{1, 0, 0},
		{1, 1, 1},
		{1, -1, 1},
		{1, 2, 4},
		{1, -2, 4},
		{0, 0, 1},
	},
	ResultTransform: {
		{1. / 4, 0, 0, 0},
		{-1. / 6, -1. / 6, -1. / 6, -1. / 6},
		{-1. / 6, 1. / 6, -1. / 6, 1. / 6},
		{1. / 24, 1. / 12, 1. / 6, 1. / 3},
		{1. / 24, -1. / 12, 1. / 6, -1. / 3},
		{0, 0, 0, 1},
	},
}

// A Tiling goes between images and the components of their tiles, which begin [TileRows] apart.
// Each component is again images, with a row for each tile.
type Tiling struct {
	transform   Transform
	rows, size  int       // of an image, and of a row
	starts      [][]int32 // of each row of each tile, or −1 for one outside the image
	outsideSize int       // size, if any is outside
}

// NewTiling returns so many tiles, the first of which begins padding rows above the image.
func NewTiling(t Transform, rows, size, tiles, padding int) Tiling {
	tiling := Tiling{transform: t, rows: rows, size: size, starts: make([][]int32, tiles)}
	for tile := range tiles {
		for i := range transforms[t][0] {
			row := tile*TileRows + i - padding
			start := int32(row * size)
			if row < 0 || row >= rows {
				start, tiling.outsideSize = -1, size
			}
			tiling.starts[tile] = append(tiling.starts[tile], start)
		}
	}
	return tiling
}

// NewKernelTiling returns the one tile of a kernel, whose rows have so many weights.
func NewKernelTiling(size int, upsideDown bool) Tiling {
	tiling := NewTiling(KernelTransform, 3, size, 1, 0)
	if upsideDown {
		slices.Reverse(tiling.starts[0])
	}
	return tiling
}

// A Stack holds the components of some images, at equal distances.
type Stack struct {
	data         []float32
	size, stride int
}

// At returns component k, with Slack.
func (s Stack) At(k int) []float32 { return s.data[k*s.stride:][:s.size] }

// Room returns memory for the components of the images.
func (t *Tiling) Room(images []float32, s *parallel.Scratch) Stack {
	size := len(images) / t.rows * len(t.starts)
	stride := wordStride(size)
	return Stack{parallel.Borrow[float32](s, Components*stride), size, stride}
}

// Split returns the components of inputs or results, which have zeros around them. It takes no kernel.
func (t *Tiling) Split(images []float32, s *parallel.Scratch) Stack {
	stack, zeros := t.Room(images, s), parallel.Borrow[float32](s, t.outsideSize)
	clear(zeros)
	sweep := [...]tileSweep{InputTransform: active.splitInput, ResultTransform: active.splitResult}[t.transform]
	t.eachTile(stack, images, zeros, sweep, (*Tiling).splitColumn)
	return stack
}

// Join sets results or kernels to their components times the transposed matrix. It takes no
// inputs, whose tiles overlap.
func (t *Tiling) Join(images []float32, stack Stack, s *parallel.Scratch) {
	defer s.Release(s.Mark())
	sweep := [...]tileSweep{KernelTransform: active.joinKernel, ResultTransform: active.joinResult}[t.transform]
	t.eachTile(stack, images, parallel.Borrow[float32](s, t.outsideSize), sweep, (*Tiling).joinColumn)
}

type (
	tileSweep = func(components, image, outside []float32, starts []int32, stride int)
	// A tileColumn is a tileSweep in plain Go, for the first element of each row and component.
	tileColumn = func(t *Tiling, components, image []float32, starts []int32, stride int)
)

func (t *Tiling) eachTile(stack Stack, images, outside []float32, sweep tileSweep, column tileColumn) {
	n, components := swept(t.size), stack.data
	for image := range slices.Chunk(images, t.rows*t.size) {
		for _, starts := range t.starts {
			if n > 0 {
				sweep(components[:n], image, outside, starts, stack.stride)
			}
			for i := n; i < t.size; i++ {
				column(t, components[i:], image[i:], starts, stack.stride)
			}
			components = components[t.size:]
		}
	}
}

func (t *Tiling) splitColumn(components, image []float32, starts []int32, stride int) {
	for k, shares := range &transforms[t.transform] {
		var sum float32
		for r, start := range starts {
			if start >= 0 {
				sum += shares[r] * image[start]
			}
		}
		components[k*stride] = sum
	}
}

func (t *Tiling) joinColumn(components, image []float32, starts []int32, stride int) {
	for _, start := range starts {
		if start >= 0 {
			image[start] = 0
		}
	}
	t.addColumn(components, image, starts, stride)
}

func (t *Tiling) addColumn(components, image []float32, starts []int32, stride int) {
	for k, shares := range &transforms[t.transform] {
		for r, start := range starts {
			if start >= 0 {
				image[start] += shares[r] * components[k*stride]
			}
		}
	}
}

// AddKernel is Join for a kernel, but adds to it.
func (t *Tiling) AddKernel(kernel []float32, stack Stack) {
	t.eachTile(stack, kernel, nil, active.addKernel, (*Tiling).addColumn)
}

// KernelComponent returns one component of a kernel. All six would take twice the kernel's memory.
func (t *Tiling) KernelComponent(k int, kernel []float32, s *parallel.Scratch) []float32 {
	switch k {
	case 0:
		return t.kernelRow(kernel, 0)
	case Components - 1:
		return t.kernelRow(kernel, 2)
	}
	component, shares := parallel.Borrow[float32](s, t.size), transforms[KernelTransform][k]
	Combine(component, shares[0], t.kernelRow(kernel, 0), shares[1], t.kernelRow(kernel, 1))
	Combine(component, 1, component, shares[2], t.kernelRow(kernel, 2))
	return component
}

// AddKernelComponent is AddKernel for one component.
func (t *Tiling) AddKernelComponent(kernel []float32, k int, component []float32) {
	for r, share := range transforms[KernelTransform][k] {
		if share != 0 {
			Combine(t.kernelRow(kernel, r), 1, t.kernelRow(kernel, r), share, component)
		}
	}
}

func (t *Tiling) kernelRow(kernel []float32, r int) []float32 {
	return kernel[t.starts[0][r]:][:t.size]
}
