package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/x448/float16"
)

// A Type is a numeric element type, as it is stored.
type Type struct {
	Kind      byte // 'b', 'i', 'u' or 'f'
	Size      int  // in bytes
	BigEndian bool
}

type code struct {
	kind byte
	size int
}

// elements gives, for each type that can be read, the value of one element's bits.
var elements = map[code]func(bits uint64) float32{
	{'b', 1}: func(b uint64) float32 { return float32(min(b, 1)) },
	{'i', 1}: integer[int8],
	{'i', 2}: integer[int16],
	{'i', 4}: integer[int32],
	{'i', 8}: integer[int64],
	{'u', 1}: integer[uint8],
	{'u', 2}: integer[uint16],
	{'u', 4}: integer[uint32],
	{'u', 8}: integer[uint64],
	{'f', 2}: func(b uint64) float32 { return float16.Frombits(uint16(b)).Float32() },
	{'f', 4}: func(b uint64) float32 { return math.Float32frombits(uint32(b)) },
	{'f', 8}: func(b uint64) float32 { return float32(math.Float64frombits(b)) },
}

func integer[T int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64](bits uint64) float32 {
	return float32(T(bits))
}

// parseType reads a NumPy type string such as "<f4".
func parseType(descr string) (Type, error) {
	name := strings.TrimLeft(descr, "<>|=")
	if name != "" {
		size, _ := strconv.Atoi(name[1:]) // no type has size 0
		t := Type{Kind: name[0], Size: size, BigEndian: descr[0] == '>'}
		if _, ok := elements[t.code()]; ok {
			return t, nil
		}
		switch t.Kind {
		case 'O':
			return Type{}, errors.New("want numbers, got pickled Python objects; " +
				"save a rectangular array of numbers instead")
		case 'U', 'S':
			return Type{}, fmt.Errorf("want numbers, got text (type %q)", descr)
		}
	}
	return Type{}, fmt.Errorf("want real numbers, got type %.40q", descr)
}

// String returns NumPy's name for the type, such as "<f4".
func (t Type) String() string {
	order := '<'
	if t.Size == 1 {
		order = '|'
	} else if t.BigEndian {
		order = '>'
	}
	return fmt.Sprintf("%c%c%d", order, t.Kind, t.Size)
}

func (t Type) code() code { return code{t.Kind, t.Size} }

func (t Type) order() binary.ByteOrder {
	if t.BigEndian {
		return binary.BigEndian
	}
	return binary.LittleEndian
}

// Convert fills dst from the first len(dst) elements of raw.
func (t Type) Convert(dst []float32, raw []byte) {
	switch {
	case t.Kind == 'u' && t.Size == 1:
		for i, b := range raw[:len(dst)] {
			dst[i] = float32(b)
		}
	case t == Type{Kind: 'f', Size: 4}:
		for i := range dst {
			dst[i] = math.Float32frombits(binary.LittleEndian.Uint32(raw[4*i:]))
		}
	default:
		value, order := elements[t.code()], t.order()
		for i := range dst {
			switch b := raw[i*t.Size:]; t.Size {
			case 1:
				dst[i] = value(uint64(b[0]))
			case 2:
				dst[i] = value(uint64(order.Uint16(b)))
			case 4:
				dst[i] = value(uint64(order.Uint32(b)))
			default:
				dst[i] = value(order.Uint64(b))
			}
		}
	}
}
