package data

import (
	"bufio"
	"errors"
	"fmt"
	"image"
	"io"
	"math"
)

// A netpbm reads a PBM, PGM or PPM file.
type netpbm struct {
	r             *bufio.Reader
	kind          byte // '1' to '3' are those formats as text, and '4' to '6' in binary
	width, height int
	white         int // the largest value of a channel
}

func isNetpbm(file io.ReaderAt) bool {
	var magic [3]byte
	_, err := file.ReadAt(magic[:], 0)
	return err == nil && magic[0] == 'P' && '1' <= magic[1] && magic[1] <= '6' && (magic[2] <= ' ' || magic[2] == '#')
}

// newNetpbm reads the header of a file for which isNetpbm is true.
func newNetpbm(r io.Reader) (*netpbm, error) {
	n := &netpbm{r: bufio.NewReader(r), white: 1}
	var magic [2]byte
	_, err := io.ReadFull(n.r, magic[:])
	n.kind = magic[1]
	if err == nil {
		n.width, err = n.number(math.MaxInt32)
	}
	if err == nil {
		n.height, err = n.number(math.MaxInt32)
	}
	if err == nil && !n.isBitmap() {
		n.white, err = n.number(math.MaxUint16)
	}
	if err == nil && n.white == 0 {
		err = errors.New("its largest value is 0")
	}
	return n, err
}

func (n *netpbm) isBitmap() bool { return n.kind == '1' || n.kind == '4' }

// char returns the next character. A comment counts as the end of its line.
func (n *netpbm) char() (c byte, err error) {
	for inComment := false; ; {
		c, err = n.r.ReadByte()
		inComment = inComment || c == '#'
		if err != nil || !inComment || c == '\n' || c == '\r' {
			return c, err
		}
	}
}

// number reads a decimal number, with any spaces before it and one after. The pixels of a bitmap
// need none between them.
func (n *netpbm) number(most int) (int, error) {
	c, err := n.char()
	for err == nil && c <= ' ' {
		c, err = n.char()
	}
	if err != nil {
		return 0, io.ErrUnexpectedEOF
	}
	var v int64
	for ; err == nil && c > ' '; c, err = n.char() {
		v = 10*v + int64(c-'0')
		if c < '0' || c > '9' || v > int64(most) {
			return 0, fmt.Errorf("want a number from 0 to %d", most)
		}
		if n.kind == '1' && most == 1 {
			break
		}
	}
	return int(v), nil
}

// row reads the values of one row of pixels, with raw as scratch.
func (n *netpbm) row(values []int, raw []byte) (err error) {
	if n.kind <= '3' {
		for i := 0; i < len(values) && err == nil; i++ {
			values[i], err = n.number(n.white)
		}
		return err
	}
	if _, err := io.ReadFull(n.r, raw); err != nil {
		return io.ErrUnexpectedEOF
	}
	for i := range values {
		switch {
		case n.isBitmap():
			values[i] = int(raw[i/8] >> (7 - i%8) & 1)
		case n.white > math.MaxUint8:
			values[i] = int(raw[2*i])<<8 | int(raw[2*i+1])
		default:
			values[i] = int(raw[i])
		}
		if values[i] > n.white {
			return fmt.Errorf("want values from 0 to %d, got %d", n.white, values[i])
		}
	}
	return nil
}

// decode returns the pixels, whose values run from 0 for black to n.white.
func (n *netpbm) decode() (image.Image, error) {
	var img image.Image
	var pix []byte
	bounds, channels := image.Rect(0, 0, n.width, n.height), 1
	if n.kind == '3' || n.kind == '6' {
		colour := image.NewNRGBA64(bounds)
		img, pix, channels = colour, colour.Pix, 3
	} else {
		grey := image.NewGray16(bounds)
		img, pix = grey, grey.Pix
	}
	values := make([]int, n.width*channels)
	size := len(values)
	if n.isBitmap() {
		size = (size + 7) / 8
	} else if n.white > math.MaxUint8 {
		size *= 2
	}
	raw, pix := make([]byte, size), pix[:0]
	for range n.height {
		if err := n.row(values, raw); err != nil {
			return nil, err
		}
		for i, v := range values {
			if n.isBitmap() {
				v = 1 - v // its ones are ink
			}
			pix = append(pix, byte(v>>8), byte(v))
			if channels == 3 && i%3 == 2 {
				pix = append(pix, byte(n.white>>8), byte(n.white))
			}
		}
	}
	return img, nil
}
