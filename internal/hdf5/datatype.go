package hdf5

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/x448/float16"
)

// Datatype classes. All but the last two have the format's numbers.
const (
	classInteger = 0
	classFloat   = 1
	classString  = 3 // of fixed length
	classOpaque  = 5
	classEnum    = 8
	classVarying = 9

	classText     = 16 // strings of variable length
	classBfloat16 = 17
)

var classNames = map[int]string{
	classInteger: "integers", classFloat: "floats", 2: "times", classString: "strings", 4: "bit fields",
	classOpaque: "opaque values", 6: "compound values", 7: "references", classEnum: "enumerations",
	classVarying: "sequences", 10: "nested arrays", 11: "complex numbers", classText: "strings", classBfloat16: "floats",
}

type datatype struct {
	class, size                    int
	signed, bigEndian, spacePadded bool
}

func (t datatype) String() string {
	if t.isString() {
		return "strings"
	}
	if name, ok := classNames[t.class]; ok {
		return fmt.Sprintf("%d-byte %s", t.size, name)
	}
	return fmt.Sprintf("datatype class %d", t.class)
}

func (t datatype) isString() bool { return t.class == classString || t.class == classText }

func readDatatype(c *cursor) datatype {
	class, flags := c.int(1)&15, c.int(3)
	if class == classEnum { // NumPy's bool; the base type follows
		c.skip(4)
		class, flags = c.int(1)&15, c.int(3)
	}
	t := datatype{class: class, size: c.int(4), bigEndian: flags&1 != 0, signed: flags&8 != 0}
	switch class {
	case classInteger:
		offset, precision := c.int(2), c.int(2)
		if offset != 0 || precision != 8*t.size {
			t.class = classOpaque
		}
	case classFloat:
		c.skip(5)
		exponentBits := c.int(1)
		if t.size == 2 && exponentBits == 8 {
			t.class = classBfloat16
		} else if exponentBits != map[int]int{2: 5, 4: 8, 8: 11}[t.size] {
			t.class = classOpaque
		}
	case classString:
		t.spacePadded = flags&15 == 2
	case classVarying:
		if flags&15 == 1 && t.size == heapRefSize {
			t.class = classText
		}
	}
	if t.size == 0 {
		c.fail("damaged: a datatype has no size")
	}
	return t
}

// bits returns the number at the start of b.
func (t datatype) bits(b []byte) uint64 {
	v := littleEndian(b[:t.size])
	if t.bigEndian {
		return bits.ReverseBytes64(v) >> (64 - 8*t.size)
	}
	return v
}

// decoder returns the value of an element's bits, or nil if t is not a number.
func (t datatype) decoder() func(uint64) float32 {
	switch unused := 64 - 8*t.size; {
	case unused < 0:
	case t.class == classInteger && t.signed:
		return func(v uint64) float32 { return float32(int64(v<<unused) >> unused) }
	case t.class == classInteger:
		return func(v uint64) float32 { return float32(v) }
	case t.class == classBfloat16:
		return func(v uint64) float32 { return math.Float32frombits(uint32(v) << 16) }
	case t.class == classFloat && t.size == 2:
		return func(v uint64) float32 { return float16.Frombits(uint16(v)).Float32() }
	case t.class == classFloat && t.size == 4:
		return func(v uint64) float32 { return math.Float32frombits(uint32(v)) }
	case t.class == classFloat && t.size == 8:
		return func(v uint64) float32 { return float32(math.Float64frombits(v)) }
	}
	return nil
}

// encode returns the datatype message of a type that the constructors make.
func (t datatype) encode() []byte {
	const version = 1 << 4
	switch t.class {
	case classText: // null-terminated UTF-8, a sequence of unsigned bytes
		return pack([]byte{version | classVarying, 1, 1, 0}, uint32(t.size),
			[]byte{version | classInteger, 0, 0, 0}, uint32(1), []uint16{0, 8})
	case classFloat: // IEEE 754: the places of sign, exponent and mantissa, then the bias
		return pack([]byte{version | classFloat, 0x20, 31, 0}, uint32(4),
			[]uint16{0, 32}, []byte{23, 8, 0, 23}, uint32(127))
	}
	return pack([]byte{version | classInteger, 8, 0, 0}, uint32(t.size), []uint16{0, uint16(8 * t.size)})
}
