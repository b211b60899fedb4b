package kmodel

import (
	"fmt"

	"github.com/go-qat/qat/internal/parallel"
)

// The KPU has its own memory, which is addressed by line.
const (
	lineBytes = 64
	kpuBytes  = 2 << 20
	kpuLines  = kpuBytes / lineBytes
)

// A Shape is the size of an image. A vector is the channels of one pixel.
type Shape struct{ Width, Height, Channels uint32 }

func (s Shape) size() int   { return product(s.Width, s.Height, s.Channels) }
func (s Shape) pixels() int { return product(s.Width, s.Height) }

// rows returns how the KPU stores the image: how many channels share a line,
// and how many lines a row takes.
func (s Shape) rows() (sharing, lines uint32) {
	switch {
	case s.Width <= 16:
		return 4, 1
	case s.Width <= 32:
		return 2, 1
	}
	return 1, (s.Width-1)/lineBytes + 1
}

// inKPU returns the bytes that the image takes there.
func (s Shape) inKPU() int { return span{Shape: s, storage: kpuCodes}.bytes() }

// A storage is a kind of element in one of the two memories.
type storage int

const (
	codes storage = iota
	floats
	kpuCodes
)

// A span is the memory that a layer reads or writes as one operand.
type span struct {
	address *uint32
	Shape
	storage
}

func flat(address *uint32, n uint32, s storage) span { return span{address, Shape{1, 1, n}, s} }

func (s span) bytes() int {
	switch s.storage {
	case floats:
		return 4 * s.size()
	case kpuCodes:
		sharing, lines := s.rows()
		return product((s.Channels-1)/sharing+1, s.Height, lines, lineBytes)
	}
	return s.size()
}

func (s span) start() int {
	if s.storage == kpuCodes {
		return int(*s.address) * lineBytes
	}
	return int(*s.address)
}

// extent is bytes, less any unused end of the last lines. nncase leaves that
// beyond the KPU's memory when the channels do not fill them.
func (s span) extent() int {
	sharing, lines := s.rows()
	if s.storage == kpuCodes && s.Channels%sharing != 0 {
		return s.bytes() - product(s.Height, lines, lineBytes)
	}
	return s.bytes()
}

func (s span) check(mainBytes uint32) error {
	memory, limit := "main", int(mainBytes)
	if s.storage == kpuCodes {
		memory, limit = "KPU", kpuBytes
	}
	switch {
	case s.size() == 0 || s.bytes() > limit || s.start()+s.extent() > limit:
		return fmt.Errorf("want an operand within the %d bytes of %s memory, got %d bytes at %d",
			limit, memory, s.bytes(), s.start())
	case s.storage == floats && s.start()%4 != 0:
		return fmt.Errorf("want floats at a multiple of 4, got address %d", s.start())
	}
	return nil
}

// A Machine runs a file as the SDK's runtime and the KPU would. It is not safe
// for concurrent use.
type Machine struct {
	file      *File
	main, kpu []byte
	scratch   parallel.Scratch
}

// NewMachine returns a machine for the file, which must not change afterwards.
func NewMachine(f *File) (*Machine, error) {
	if err := f.validate(); err != nil {
		return nil, err
	}
	return newMachine(f), nil
}

func newMachine(f *File) *Machine {
	return &Machine{file: f, main: parallel.Make[byte](int(f.MainBytes)), kpu: make([]byte, kpuBytes)}
}

// Run is kpu_run_kmodel. It takes the bytes that a board would be given, and
// returns those of each output, which are valid until the next call.
func (m *Machine) Run(input []byte) ([][]byte, error) {
	in := m.file.input()
	want := in.size()
	if in.storage == floats {
		want = in.bytes()
	}
	if len(input) != want {
		return nil, fmt.Errorf("want an input of %d bytes, got %d", want, len(input))
	}
	m.store(in, input)
	m.run(m.file.Layers)
	var outputs [][]byte
	for _, r := range m.file.Outputs {
		outputs = append(outputs, m.main[r.Address:][:r.Size])
	}
	return outputs, nil
}

func (f *File) input() span {
	in, _ := f.Layers[0].spans()
	return in[0]
}

func (m *Machine) run(layers []Layer) {
	for _, l := range layers {
		m.scratch.Reset()
		in, out := l.spans()
		x := make([][]byte, len(in))
		for i, s := range in {
			x[i] = m.load(s)
		}
		y := m.room(out[0])
		l.compute(y, x, &m.scratch)
		for _, s := range out {
			m.store(s, y)
		}
	}
}

// room returns scratch memory for the elements of a span.
func (m *Machine) room(s span) []byte {
	if s.storage == floats {
		return parallel.Borrow[byte](&m.scratch, s.bytes())
	}
	return parallel.Borrow[byte](&m.scratch, s.size())
}

// load returns the elements of a span, one channel after another.
func (m *Machine) load(s span) []byte {
	if s.storage != kpuCodes {
		return m.main[s.start():][:s.bytes()]
	}
	data := m.room(s)
	m.eachRow(s, func(row []byte, at int) { copy(data[at:], row) })
	return data
}

func (m *Machine) store(s span, data []byte) {
	if s.storage != kpuCodes {
		copy(m.main[s.start():], data)
		return
	}
	m.eachRow(s, func(row []byte, at int) { copy(row, data[at:]) })
}

// eachRow visits the rows of an image in the KPU's memory, whose addresses wrap.
func (m *Machine) eachRow(s span, visit func(row []byte, at int)) {
	sharing, lines := s.rows()
	for c := range s.Channels {
		for y := range s.Height {
			for x := uint32(0); x < s.Width; x += lineBytes {
				line := (*s.address + (c/sharing*s.Height+y)*lines + x/lineBytes) % kpuLines
				start := line*lineBytes + c%sharing*(lineBytes/sharing)
				visit(m.kpu[start:][:min(s.Width-x, lineBytes)], int((c*s.Height+y)*s.Width+x))
			}
		}
	}
}
