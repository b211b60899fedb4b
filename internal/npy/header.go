package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	maxHeader = 10000   // bytes; NumPy's own limit
	maxRank   = 64      // NumPy's own limit
	maxBytes  = 1 << 48 // of one array, so that sizes cannot overflow
)

// A Header describes the bytes of an array.
type Header struct {
	Shape   []int
	Type    Type
	Fortran bool // the first axis varies fastest
}

// Size returns the number of bytes in the array, or an error if its shape is absurd.
func (h Header) Size() (int64, error) {
	if len(h.Shape) > maxRank {
		return 0, fmt.Errorf("want at most %d axes, got %d", maxRank, len(h.Shape))
	}
	size, bound := int64(h.Type.Size), int64(h.Type.Size)
	for _, n := range h.Shape {
		if n < 0 || int64(n) > maxBytes/bound {
			return 0, fmt.Errorf("impossible shape %s", FormatShape(h.Shape))
		}
		size *= int64(n)
		bound *= int64(max(n, 1)) // an empty axis must not hide the others
	}
	return size, nil
}

// FormatShape prints a shape as Python does.
func FormatShape(shape []int) string {
	sizes := make([]string, len(shape))
	for i, n := range shape {
		sizes[i] = strconv.Itoa(n)
	}
	if len(shape) == 1 {
		return "(" + sizes[0] + ",)"
	}
	return "(" + strings.Join(sizes, ", ") + ")"
}

var errHeader = errors.New("not a NumPy array, or its header is damaged")

const magic = "\x93NUMPY"

// The entries of the header, a Python dictionary that writers order and space in
// many ways. A list in place of the type's name describes records.
var (
	typeEntry  = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"](.*?)['"]|(\[.*\]))`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\((.*?)\)`)
)

// readHeader reads the header at the start of r, and returns it with its length.
func readHeader(r io.Reader) (h Header, length int64, err error) {
	start, err := io.ReadAll(io.LimitReader(r, maxHeader))
	if err != nil {
		return h, 0, err
	}
	if len(start) < 12 || string(start[:6]) != magic || start[6] < 1 || start[6] > 3 {
		return h, 0, errHeader
	}
	length = 12 + int64(binary.LittleEndian.Uint32(start[8:]))
	if start[6] == 1 {
		length = 10 + int64(binary.LittleEndian.Uint16(start[8:]))
	}
	if length > int64(len(start)) {
		return h, 0, errHeader
	}
	text := string(start[:length])
	typ := typeEntry.FindStringSubmatch(text)
	order := orderEntry.FindStringSubmatch(text)
	shape := shapeEntry.FindStringSubmatch(text)
	if typ == nil || order == nil || shape == nil {
		return h, 0, errHeader
	}
	for size := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		n, err := strconv.Atoi(strings.TrimSuffix(size, "L")) // Python 2's long
		if err != nil {
			return h, 0, errHeader
		}
		h.Shape = append(h.Shape, n)
	}
	h.Fortran = order[1] == "True"
	h.Type, err = parseType(typ[1] + typ[2])
	return h, length, err
}

// toC returns the elements of a Fortran-order array in C order.
func (h Header) toC(raw []byte) []byte {
	strides := make([]int, len(h.Shape))
	size := h.Type.Size
	for axis, stride := 0, size; axis < len(strides); axis++ {
		strides[axis] = stride
		stride *= h.Shape[axis]
	}
	dst := make([]byte, len(raw))
	index := make([]int, len(h.Shape))
	for to, from := 0, 0; to < len(dst); to += size {
		copy(dst[to:to+size], raw[from:])
		for axis := len(index) - 1; axis >= 0; axis-- {
			from += strides[axis]
			index[axis]++
			if index[axis] < h.Shape[axis] {
				break
			}
			from -= index[axis] * strides[axis]
			index[axis] = 0
		}
	}
	return dst
}

// Reorder writes in C order the elements that at holds in Fortran order. It keeps
// about blockBytes of them in memory, or one row if that is more.
func (h Header) Reorder(w io.Writer, at io.ReaderAt, blockBytes int64) error {
	size, err := h.Size()
	if err != nil || size == 0 {
		return err
	}
	rows, element := int64(h.Shape[0]), int64(h.Type.Size)
	columns := size / rows / element
	step := max(blockBytes/(columns*element), 1)
	block, raw := Header{Type: h.Type, Shape: slices.Clone(h.Shape)}, make([]byte, step*columns*element)
	for first := int64(0); first < rows; first += step {
		n := min(step, rows-first)
		for column := range columns {
			if _, err := at.ReadAt(raw[column*n*element:][:n*element], (column*rows+first)*element); err != nil {
				return fmt.Errorf("reading the elements: %w", err)
			}
		}
		block.Shape[0] = int(n)
		if _, err := w.Write(block.toC(raw[:n*columns*element])); err != nil {
			return err
		}
	}
	return nil
}
