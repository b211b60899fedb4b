package floatmodel

import (
	"math"
	"slices"
	"strings"

	"github.com/x448/float16"

	"github.com/go-qat/qat/convert/internal/importer"
	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

// Every tensor is held as float32. One of another type may only reach the operators for which that makes no difference.
var (
	// movers take any type.
	movers = strings.Fields(`Cast CastLike Identity Shape Size Transpose Reshape Flatten Squeeze Unsqueeze
		Slice Split Gather Concat Expand Tile`)
	// takesNarrow lists the others that cannot overflow an integer of 16 bits or fewer.
	takesNarrow = strings.Fields(`Pad Resize MaxPool ReduceMax ReduceMin Max Min Clip DepthToSpace SpaceToDepth
		QuantizeLinear DequantizeLinear`)
	// takesWide lists those that give on a tensor of int32 or int64 what they do on float32.
	takesWide = strings.Fields(`Add Sub Mul Neg Abs Max Min Clip ReduceSum ReduceMax ReduceMin Pad Equal Not Where If`)
)

// codes has the range of each type that holds quantized values.
var codes = map[wire.DataType][2]int{
	wire.Uint4: {0, 15}, wire.Int4: {-8, 7}, wire.Uint8: {0, math.MaxUint8}, wire.Int8: {math.MinInt8, math.MaxInt8},
	wire.Uint16: {0, math.MaxUint16}, wire.Int16: {math.MinInt16, math.MaxInt16},
}

func isNarrow(t wire.DataType) bool { return codes[t] != [2]int{} }

func isInteger(t wire.DataType) bool {
	return t == wire.Int32 || t == wire.Int64 || t == wire.Bool || isNarrow(t)
}

const noRounding = "cannot round a tensor to whole numbers, except as the indices of a table"

// checkTypes refuses the node if the type of an input would change its result. It
// gives the outputs the type of the first input, which an operator may change.
func (r *reader) checkTypes() {
	for _, name := range r.inputs {
		t := r.types[name]
		switch {
		case slices.Contains(movers, r.op):
		case r.truncated[name]:
			r.Fail(noRounding)
		case isNarrow(t) && !slices.Contains(takesNarrow, r.op):
			r.Fail("want float32, got uint8 or another narrow integer")
		case !isNarrow(t) && isInteger(t) && r.values[name].Computed() && !slices.Contains(takesWide, r.op):
			r.Fail("want float32, got a tensor of integers")
		}
	}
	truncated := slices.ContainsFunc(r.inputs, func(name string) bool { return r.truncated[name] })
	for _, name := range r.outputs {
		r.types[name], r.truncated[name] = r.types[r.name(0)], truncated
	}
}

func (r *reader) setType(t wire.DataType) {
	r.types[r.output()] = t
	r.truncated[r.output()] = false
}

func unchanged(v float32) float32 { return v }
func truncated(v float32) float32 { return float32(math.Trunc(float64(v))) }

var casts = map[wire.DataType]func(float32) float32{
	wire.Float:   unchanged,
	wire.Double:  unchanged,
	wire.Float16: func(v float32) float32 { return float16.Fromfloat32(v).Float32() },
	wire.Int32:   truncated,
	wire.Int64:   truncated,
}

func (r *reader) cast() value { return r.castTo(wire.DataType(r.int("to", 0))) }

func (r *reader) castLike() value { return r.castTo(r.types[r.use(1)]) }

func (r *reader) castTo(to wire.DataType) value {
	r.irrelevant("saturate", "round_mode") // which are for floats of 8 bits
	x, from, wide := r.operand(0), r.types[r.name(0)], to == wire.Int32 || to == wire.Int64
	r.setType(to)
	switch {
	case x.Computed() && wide:
		r.truncated[r.output()] = r.truncated[r.name(0)] || !isInteger(from)
		return x
	case r.truncated[r.name(0)]:
		return r.refused(noRounding)
	case to == wire.Bool:
		return r.Compare(importer.NotEqual, x, value{Constant: importer.Scalar(0)})
	case x.Computed() && (to == wire.Float || to == wire.Double):
		return x
	case x.Computed():
		return r.refused("want a cast to float32, got one to type %d", to)
	case casts[to] == nil:
		return r.refused("cannot cast a constant to type %d", to)
	}
	c := x.Constant.Map(casts[to])
	c.Whole = wide
	return value{Constant: c}
}
