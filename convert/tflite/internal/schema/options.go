package schema

// Options merges the schema's option tables; Kind says which one is stored.
// Pairs are for the height and the width.
type Options struct {
	Kind                   OptionsKind
	Activation             Activation
	Valid                  bool // the padding, as against "same"
	Stride, Dilation, Size [2]int32
	DepthMultiplier        int32
	BiasType               Type
	Shuffled, KeepDims     bool
	PowerOfTwo             bool
	Alpha, Beta            float32
	Axis, BatchDims, Count int32
	Shape                  []int32 // or the axes that are squeezed

	DepthStride, DepthDilation int32 // of a volume
	Approximate                bool
	Exclusive, Reverse         bool

	AlignCorners, HalfPixel bool
	Symmetric               bool // a mirror that repeats the edge

	BeginMask, EndMask, EllipsisMask, NewAxisMask, ShrinkMask int32
	Offset                                                    bool

	TransposeFirst, TransposeSecond bool

	CellClip            float32
	TimeMajor, Diagonal bool

	Graph                 int32 // that a CALL_ONCE runs, or the condition of a WHILE
	BodyGraph             int32
	Container, SharedName string // of a variable

	// UnknownField counts from 1 the last field that the file has past the known ones, if any.
	UnknownField int
}

// An OptionsKind is a member of the schema's BuiltinOptions.
type OptionsKind int8

// The option tables that have fields.
const (
	ConvOptions          OptionsKind = 1
	DepthwiseOptions     OptionsKind = 2
	PoolOptions          OptionsKind = 5
	DenseOptions         OptionsKind = 8
	SoftmaxOptions       OptionsKind = 9
	ConcatOptions        OptionsKind = 10
	AddOptions           OptionsKind = 11
	L2NormOptions        OptionsKind = 12
	BilinearOptions      OptionsKind = 15
	ReshapeOptions       OptionsKind = 17
	SpaceToDepthOptions  OptionsKind = 19
	MulOptions           OptionsKind = 21
	GatherOptions        OptionsKind = 23
	ReducerOptions       OptionsKind = 27
	SubOptions           OptionsKind = 28
	DivOptions           OptionsKind = 29
	SqueezeOptions       OptionsKind = 30
	SliceOptions         OptionsKind = 32
	SplitOptions         OptionsKind = 35
	CastOptions          OptionsKind = 37
	TransposeConvOptions OptionsKind = 49
	ShapeOptions         OptionsKind = 55
	PackOptions          OptionsKind = 59
	UnpackOptions        OptionsKind = 64
	LSTMOptions          OptionsKind = 71
	NearestOptions       OptionsKind = 74
	LeakyOptions         OptionsKind = 75
	MirrorOptions        OptionsKind = 77
	SplitVOptions        OptionsKind = 79
	WhileOptions         OptionsKind = 93
	DepthToSpaceOptions  OptionsKind = 94
	BatchMatMulOptions   OptionsKind = 101
	CumSumOptions        OptionsKind = 102
	CallOnceOptions      OptionsKind = 103
	Conv3DOptions        OptionsKind = 106
	VarHandleOptions     OptionsKind = 111
	GeluOptions          OptionsKind = 116
)

// HasFields reports whether the options are a table of which some field is known.
func (o *Options) HasFields() bool { return o.fields() != nil }

// fields has a nil for each that cannot change what the readers take: it is
// deprecated, serves hybrid kernels or a projection, or repeats the tensors.
func (o *Options) fields() []any {
	activation, biasType := (*int8)(&o.Activation), (*int8)(&o.BiasType)
	window := []any{&o.Valid, &o.Stride[1], &o.Stride[0]}
	dilateWidth, dilateHeight := oneIfAbsent{&o.Dilation[1]}, oneIfAbsent{&o.Dilation[0]}
	switch o.Kind {
	case ConvOptions:
		return append(window, activation, dilateWidth, dilateHeight, biasType)
	case DepthwiseOptions:
		return append(window, &o.DepthMultiplier, activation, dilateWidth, dilateHeight)
	case PoolOptions:
		return append(window, &o.Size[1], &o.Size[0], activation)
	case TransposeConvOptions:
		return append(window, activation, biasType)
	case DenseOptions:
		return []any{activation, &o.Shuffled, &o.KeepDims, nil, biasType}
	case SoftmaxOptions:
		return []any{&o.Beta}
	case ConcatOptions:
		return []any{&o.Axis, activation}
	case AddOptions, SubOptions:
		return []any{activation, trueIfAbsent{&o.PowerOfTwo}}
	case MulOptions, DivOptions, L2NormOptions:
		return []any{activation}
	case BilinearOptions:
		return []any{nil, nil, &o.AlignCorners, &o.HalfPixel}
	case NearestOptions:
		return []any{&o.AlignCorners, &o.HalfPixel}
	case ReshapeOptions, SqueezeOptions:
		return []any{&o.Shape}
	case BatchMatMulOptions:
		return []any{&o.TransposeFirst, &o.TransposeSecond, nil}
	case ShapeOptions, SplitVOptions:
		return []any{nil}
	case CastOptions:
		return []any{nil, nil}
	case SpaceToDepthOptions, DepthToSpaceOptions, SplitOptions:
		return []any{&o.Count}
	case GatherOptions:
		return []any{&o.Axis, &o.BatchDims}
	case ReducerOptions:
		return []any{&o.KeepDims}
	case SliceOptions:
		return []any{&o.BeginMask, &o.EndMask, &o.EllipsisMask, &o.NewAxisMask, &o.ShrinkMask, &o.Offset}
	case PackOptions, UnpackOptions:
		return []any{&o.Count, &o.Axis}
	case LSTMOptions:
		return []any{activation, &o.CellClip, nil, &o.TimeMajor, nil, &o.Diagonal}
	case LeakyOptions:
		return []any{&o.Alpha}
	case CumSumOptions:
		return []any{&o.Exclusive, &o.Reverse}
	case GeluOptions:
		return []any{&o.Approximate}
	case Conv3DOptions:
		dilateDepth := oneIfAbsent{&o.DepthDilation}
		return []any{
			&o.Valid, &o.DepthStride, &o.Stride[1], &o.Stride[0], activation, dilateDepth, dilateWidth, dilateHeight,
		}
	case WhileOptions:
		return []any{&o.Graph, &o.BodyGraph}
	case CallOnceOptions:
		return []any{&o.Graph}
	case VarHandleOptions:
		return []any{&o.Container, &o.SharedName}
	case MirrorOptions:
		return []any{&o.Symmetric}
	}
	return nil
}

// An Activation is a function fused into an operator.
type Activation int8

// The fused activations.
const (
	FusedNone Activation = iota
	FusedRelu
	FusedRelu1 // −1 to 1
	FusedRelu6
	FusedTanh
)
