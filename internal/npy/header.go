package npy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/sbinet/npyio/npy"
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

// readHeader reads the header at the start of r, and returns it with its length.
func readHeader(r io.Reader) (h Header, length int64, err error) {
	start, err := io.ReadAll(io.LimitReader(r, maxHeader))
	if err != nil {
		return h, 0, err
	}
	// npyio allocates whatever length a version 2 header claims, and indexes
	// the header's text without checking it.
	if len(start) < 12 || start[6] == 2 && start[10]|start[11] != 0 {
		return h, 0, errHeader
	}
	defer func() {
		if recover() != nil {
			err = errHeader
		}
	}()
	rest := bytes.NewReader(start)
	parsed, err := npy.NewReader(rest)
	if err != nil {
		return h, 0, errHeader
	}
	descr := parsed.Header.Descr
	typ, err := parseType(descr.Type)
	return Header{descr.Shape, typ, descr.Fortran}, int64(len(start) - rest.Len()), err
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
			if index[axis]++; index[axis] < h.Shape[axis] {
				break
			}
			from -= index[axis] * strides[axis]
			index[axis] = 0
		}
	}
	return dst
}
