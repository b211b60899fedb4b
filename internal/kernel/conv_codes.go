package kernel

import "runtime"

// A CodeConv convolves one image of int8 codes into another. It is safe for
// concurrent use.
type CodeConv struct {
	conv        *Conv
	requantizer *Requantizer
	out         [2]int // height and width
	parts       int
}

const (
	// bandSums is how many sums are made before they are requantized, so that
	// they stay in the first-level cache.
	bandSums = 4096
	// partMACs is the least work that repays handing it to another core.
	partMACs = 1 << 19
)

// NewCodeConv prepares a convolution of codes whose zero point is zero. The
// weights are laid out as for [Conv.Pack], and the sums start from bias.
func NewCodeConv(g Geometry, weights []float32, bias []int32, zero int32, r *Requantizer) *CodeConv {
	c := NewConv(g, IntegerWord(), 1)
	c.Pack(weights, zero+128, new(Scratch))
	for j := range c.init {
		c.init[j] += bias[j]
	}
	// Every pixel also costs about as much as eight words to stage and requantize.
	work := len(c.rowsA) * (len(c.depth) + 8) * 4 * g.Filters
	parts := max(min(work/partMACs, g.output()[0], runtime.GOMAXPROCS(0)), 1)
	return &CodeConv{c, r, g.output(), parts}
}

// Run sets y to the convolution of x.
func (c *CodeConv) Run(y, x []int8, s *Scratch) {
	if c.parts == 1 {
		c.part(0, y, x, s)
		return
	}
	// The job lives in the scratch so that no closure is allocated for each run.
	if s.job == nil {
		job := new(codeJob)
		job.task = func(i int, s *Scratch) { job.conv.part(i, job.y, job.x, s) }
		s.job = job
	}
	s.job.conv, s.job.y, s.job.x = c, y, x
	parallel(c.parts, s.job.task, s)
}

type codeJob struct {
	conv *CodeConv
	y, x []int8
	task func(int, *Scratch)
}

// part computes some rows of the result. It stages only the input that those
// read, so that little of it has to come from another core's cache.
func (c *CodeConv) part(i int, y, x []int8, s *Scratch) {
	conv, f, n := c.conv, c.conv.frame, c.conv.Filters
	first, end := Split(c.out[0], c.parts, i)
	top, bottom := first*conv.Stride[0]-f.pad[0][0], (end-1)*conv.Stride[0]+conv.Span(0)-f.pad[0][0]
	from := min(max(top, 0), f.height-1)
	to := max(min(bottom, f.height), from+1)
	f.height, f.pad[0] = to-from, [2]int{max(from-top, 0), max(bottom-to, 0)}
	row := conv.Width * conv.Channels
	framed := f.stage(conv.word.offset(x[from*row:to*row], s), conv.fill(), s)[f.offset(0, max(top-from, 0), 0):]

	band := max(bandSums/n/90, 1) * 90 // whole tiles of 6, 9 or 10 rows
	pixels := (end - first) * c.out[1]
	sums, y := Borrow[int32](s, min(band, pixels)*n), y[first*c.out[1]*n:]
	for lo := 0; lo < pixels; lo += band {
		origins := conv.rowsA[lo:min(lo+band, pixels)]
		conv.multiply(View[byte](sums), framed, origins, false, s)
		c.requantizer.Apply(y[lo*n:][:len(origins)*n], sums, s)
	}
}
