package engine

import (
	"iter"
	"sort"
)

// A Move is the [Op] that builds an image from runs of its operands' codes, which share its
// zero point. It stands for any chain of pads, slices, transposes and concatenations.
type Move []Span

// A Span is N codes of a move's result, from the one At. They are those of an operand from
// the one From, or zero points. Codes are counted as in an ordinary tensor.
type Span struct{ At, N, Operand, From int32 }

// Padding is the operand of a span of zero points.
const Padding = -1

// Len returns the number of codes that the move makes.
func (m Move) Len() int {
	if len(m) == 0 {
		return 0
	}
	return int(m[len(m)-1].At + m[len(m)-1].N)
}

// Append returns the move with n more codes.
func (m Move) Append(operand, from, n int32) Move {
	if len(m) > 0 {
		last := &m[len(m)-1]
		if last.Operand == operand && (operand == Padding || last.From+last.N == from) {
			last.N += n
			return m
		}
	}
	return append(m, Span{int32(m.Len()), n, operand, from})
}

// Within yields the spans of n codes of the result, from the one at.
func (m Move) Within(at, n int32) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		first := sort.Search(len(m), func(i int) bool { return m[i].At+m[i].N > at })
		for _, s := range m[first:] {
			start, end := max(s.At, at), min(s.At+s.N, at+n)
			if start >= end || !yield(Span{start, end - start, s.Operand, s.From + start - s.At}) {
				return
			}
		}
	}
}

// Frame implements [Op].
func (Move) Frame() Frame { return Frame{} }

func (m Move) emit(p *Pipeline, y Image, x []Image) Image {
	elements := y.Channels
	// A product pads its pixels so, and what is added to its result then needs no copy.
	if !y.placed && y.Width > 1 && y.Channels > p.lanes {
		elements = roundUp(y.Channels, p.lanes)
	}
	return m.into(p, y, elements, x)
}

// into makes an image with that many elements to a pixel.
func (m Move) into(p *Pipeline, y Image, elements int, x []Image) Image {
	y.Min, y.Max, y.split = y.Zero, y.Zero, 0
	for _, operand := range x {
		y.Min, y.Max = min(y.Min, operand.Min), max(y.Max, operand.Max)
	}
	short := y.Width*elements*y.codeSize() < shuffleBytes
	if short {
		y.Frame = Frame{}
	}
	y = p.output(y, elements)
	// Rows that are shorter than a shuffle are taken as one.
	whole := y
	if short {
		whole.Height, whole.Width = 1, y.Height*y.Width
		whole = whole.arranged(elements, y.size)
	}
	p.addRowDispatch(4*y.bytes()/p.bytes()+len(m), whole, func(top, bottom int) []call {
		plan, row := newMovePlan(p), []piece(nil)
		for i := top; i < bottom; i++ {
			row = m.appendRow(row[:0], whole, i, x)
			plan.addRow(row, whole.offset(i, 0), whole.offset(i, whole.Width))
		}
		return plan.calls()
	})
	y.made = len(p.dispatches)
	return y
}

// A piece is n bytes that are adjacent in memory, both in a move's result and in their source.
type piece struct {
	address
	n       int
	operand int32
	add     byte // to each byte, for the difference of the lifts; in padding it is the element
}

func (c piece) end() int { return c.dst + c.n }

// copied reports whether the piece is long enough for a copy of its own.
func (c piece) copied() bool { return c.operand != Padding && c.n >= 8 }

// appendRow appends the pieces of one row of y, in their order.
func (m Move) appendRow(pieces []piece, y Image, row int, x []Image) []piece {
	codes := int32(y.Width * y.Channels)
	for s := range m.Within(int32(row)*codes, codes) {
		for s.N > 0 {
			dst, n := y.locate(s.At)
			c := piece{address: address{dst: dst}, operand: s.Operand, add: byte(y.Zero + y.lift)}
			if s.Operand != Padding {
				src, adjacent := x[s.Operand].locate(s.From)
				c.src, c.add, n = src, byte(y.lift-x[s.Operand].lift), min(n, adjacent)
			}
			n = min(n, s.N)
			c.n, s = int(n)*y.size, Span{s.At + n, s.N - n, s.Operand, s.From + n}
			pieces = append(pieces, c)
		}
	}
	return pieces
}

// locate returns the offset of code i, and how many codes from there are adjacent in memory.
func (m *Image) locate(i int32) (offset int, adjacent int32) {
	channels, perRow := int32(m.Channels), int32(m.Width*m.Channels)
	dense := m.split == 0 && m.pitch == m.Channels*m.size
	if dense && m.Frame == (Frame{}) && m.stride == m.Width*m.pitch {
		return m.at + int(i)*m.size, int32(m.Height)*perRow - i
	}
	row, inRow := i/perRow, i%perRow
	offset = m.offset(int(row), int(inRow/channels)) + int(inRow%channels)*m.size
	if dense {
		return offset, perRow - inRow
	}
	return offset, channels - inRow%channels
}
