package engine

import (
	"github.com/go-qat/qat/internal/parallel"
	"github.com/go-qat/qat/internal/shapes"
)

// leastSparse is the least number of weights at which skipping rows repays finding them.
const leastSparse = 1 << 14

// skipsZeros reports whether the layer is better off with emitSparse. A dense layer
// waits for its weights, and after a ReLU it needs only about half their rows.
func (c *Conv) skipsZeros(p *Pipeline, word wordType, x Image) bool {
	dense := c.Window == shapes.Point && c.Pixels()*c.Groups == 1
	large := len(c.weights) >= leastSparse && c.Filters >= p.bytes()
	nibbles := packs(uint8Word, c.weightRange, ceilDiv(c.Channels, 4)) // which halve the weights' bytes already
	return p.nonzeros != nil && dense && large && x.Zero == x.Min && !nibbles && word != narrowWord
}

// emitSparse lists the inputs that are not zero, and adds up their rows of weights.
func (c *Conv) emitSparse(p *Pipeline, y, x Image) Image {
	columns, rows, row := roundUp(c.Filters, p.bytes()), roundUp(c.Channels, p.lanes), len(p.sparse)*p.bytes()
	y = p.output(y, columns)
	list := call{run: p.nonzeros, src: x.offset(0, 0), constants: p.constants(3 * p.bytes())}
	entries := 2*rows + p.lanes // an input may be listed in two parts, and stores overrun the last
	list.count, list.dstStride, list.orders = rows, 4*entries, &packOrders[p.lanes][0]
	for i, words := 0, parallel.View[int32](list.constants); i < p.lanes; i++ {
		words[i], words[p.lanes+i], words[2*p.lanes+i] = int32(byte(x.Zero+x.lift)), int32(i*row), int32(p.lanes*row)
	}

	var panels []call
	for first := 0; first < columns; first += row {
		width := min(row, columns-first)
		pn := p.call(p.sparse[width/p.bytes()-1], []address{{dst: y.offset(0, 0) + first}}, 2, 1)
		pn.header = c.requantizer.headerRows() * 4 * width
		pn.srcStride, pn.epilogue = list.dstStride, c.requantizer.epilogue(y)
		pn.constants = p.constants(pn.header + rows*row)
		filters := min(width, c.Filters-first)
		for j := range filters {
			c.requantizer.setColumn(pn.constants[:pn.header], packedColumn(p.lanes, 4, j), first+j, c.bias[first+j])
		}
		weights := parallel.View[int8](pn.constants[pn.header:])
		shapes.CopyRows(weights, row, c.weights[first:], c.Filters, c.Channels, filters)
		panels = append(panels, pn)
	}
	p.addDispatch(rows*columns/p.bytes(), len(panels), func(parts, part int) []call {
		list.dst = p.scratch(part, list.dstStride+entries)
		first, end := parallel.Split(len(panels), parts, part)
		for i := first; i < end; i++ {
			panels[i].src = list.dst
		}
		return append([]call{list}, panels[first:end]...)
	})
	return y
}
