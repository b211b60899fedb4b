package kernel

import (
	"cmp"
	"runtime"
	"slices"
)

// A Program is the calls that compute images from each other, with every offset
// and constant worked out beforehand. Once built, it is safe for concurrent
// use, each user with memory of their own.
type Program struct {
	*codeKernels
	word    Word // for products of codes
	threads int
	// partTime is the least work, in vector instructions, that repays handing it to another core.
	partTime int
	steps    []step

	size     int     // of its memory
	bordered []Image // whose borders never change
	pool     []Image // that are free, the last freed last

	slab   []byte // the room for more constants
	packed int    // bytes of constants so far
	tables map[string][]int32
}

// A step is lists of calls that can run at the same time.
type step [][]call

// A CodeOp computes an image from others.
type CodeOp interface {
	// Frame returns the frame that spares the op a copy of its input.
	Frame() Frame
	emit(p *Program, y Image, x []Image) Image
}

// NewProgram returns an empty program. The first bytes of its memory are
// reserved for the caller, and it expects about so many weights.
func NewProgram(reserved, weights int) *Program {
	p := &Program{codeKernels: &active.codes, word: IntegerWord(), threads: runtime.GOMAXPROCS(0), partTime: tune("PART", 1<<13), size: roundUp(reserved, cacheLine), tables: map[string][]int32{}}
	if active.lanes == 0 {
		p.word = Uint8
	}
	p.slab = Make[byte](weights + weights/2)
	return p
}

// Append adds an op to the program, and returns its result. That is y if y is
// [Image.At] a place, and otherwise new, and in y's frame where the op can do so.
func (p *Program) Append(op CodeOp, y Image, x ...Image) Image {
	result := op.emit(p, y, x)
	if y.placed && result.borrowed {
		p.copyImage(y, result)
		p.Release(result)
		return y
	}
	return result
}

// Release says that no later op reads the image.
func (p *Program) Release(m Image) {
	if m.borrowed {
		p.pool = append(p.pool, m)
	}
}

// Len returns the number of steps so far.
func (p *Program) Len() int { return len(p.steps) }

// NewMemory returns memory for the program to run in.
func (p *Program) NewMemory() []byte {
	memory := Make[byte](p.size + Slack)
	for _, m := range p.bordered {
		if region := memory[m.at:][:m.bytes()]; m.size == 2 {
			Fill(View[int16](region), int16(m.Zero+m.lift))
		} else {
			Fill(region, byte(m.Zero+m.lift))
		}
	}
	return memory
}

// Run runs the steps from first up to end.
func (p *Program) Run(first, end int, memory []byte, s *Scratch) {
	for _, parts := range p.steps[first:end] {
		if len(parts) == 1 {
			runCalls(parts[0], memory)
			continue
		}
		// The job lives in the scratch so that no closure is allocated for each run.
		if s.job == nil {
			job := new(stepJob)
			job.task = func(i int, _ *Scratch) { runCalls(job.parts[i], job.memory) }
			s.job = job
		}
		s.job.parts, s.job.memory = parts, memory
		parallel(len(parts), s.job.task, s)
	}
}

type stepJob struct {
	parts  step
	memory []byte
	task   func(int, *Scratch)
}

// parts returns among how many threads to share n items that take so long in all.
func (p *Program) parts(n, time int) int { return max(min(time/p.partTime, n, p.threads), 1) }

// share appends a step in which each part makes the calls for its share of n items.
func (p *Program) share(n, parts int, calls func(first, end int) []call) {
	s := make(step, parts)
	for i := range s {
		s[i] = slices.Clone(calls(Split(n, parts, i)))
	}
	p.steps = append(p.steps, s)
}

// place gives an arranged image memory. One with a border shares only with its
// like, so that the border is filled once and for all.
func (p *Program) place(m Image) Image {
	m.placed, m.borrowed = true, true
	if lo, hi := m.span(); p.word != Int8 || hi-lo < 128 {
		m.lift = -lo
	} else {
		m.lift = 0
	}
	for i, free := range slices.Backward(p.pool) {
		if free.suits(m) {
			p.pool = slices.Delete(p.pool, i, i+1)
			m.at, m.room = free.at, free.room
			return m
		}
	}
	m.at, m.room = p.size, roundUp(m.bytes(), cacheLine)
	p.size += m.room + cacheLine
	if m.bordered() {
		p.bordered = append(p.bordered, m)
	}
	return m
}

// scratch returns memory of so many bytes, as an image to release.
func (p *Program) scratch(bytes int) Image {
	return p.place(Image{Height: 1, Width: 1}.arranged(bytes, 1))
}

// constants returns n zeros. They follow the last ones where they can, so that
// a routine can prefetch those of the next.
func (p *Program) constants(n int) []byte {
	padded := roundUp(n, cacheLine)
	if len(p.slab) < padded {
		p.slab = Make[byte](max(padded, min(p.packed, 1<<24)))
	}
	block := p.slab[:n]
	p.slab, p.packed = p.slab[padded:], p.packed+padded
	return block
}

// table returns the offsets with the mark that ends them. Equal tables are one.
func (p *Program) table(offsets []int32) []int32 {
	offsets = append(offsets, -1)
	key := string(View[byte](offsets))
	if p.tables[key] == nil {
		p.tables[key] = slices.Clone(offsets)
	}
	return p.tables[key]
}

// call returns a call of a routine that takes the first n offsets of each spot,
// so many spots at a time. The last spot stands in for any that are lacking.
func (p *Program) call(r routine, at []spot, n, together int) call {
	c := call{run: r}
	c.src = slices.MinFunc(at, func(a, b spot) int { return cmp.Compare(a.src, b.src) }).src
	c.dst = slices.MinFunc(at, func(a, b spot) int { return cmp.Compare(a.dst, b.dst) }).dst
	rows := make([]int32, 0, n*(len(at)+together))
	for i := range roundUp(len(at), together) {
		s := at[min(i, len(at)-1)]
		rows = append(rows, []int32{int32(s.src - c.src), int32(s.dst - c.dst), int32(s.third)}[:n]...)
	}
	c.rows = p.table(rows)
	return c
}
