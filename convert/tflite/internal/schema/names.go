package schema

import (
	"fmt"
	"strings"
)

// A Type is the type of a tensor's elements.
type Type int8

// The types in use.
const (
	Float32  Type = 0
	Float16  Type = 1
	Int32    Type = 2
	Uint8    Type = 3
	Int64    Type = 4
	Bool     Type = 6
	Int16    Type = 7
	Int8     Type = 9
	Resource Type = 13
	Int4     Type = 17
)

func (t Type) String() string { return strings.ToLower(name(typeNames, "type", int(t))) }

// A Builtin is a standard operator.
type Builtin int32

// The operators in use.
const (
	Add                   Builtin = 0
	AveragePool2D         Builtin = 1
	Concatenation         Builtin = 2
	Conv2D                Builtin = 3
	DepthwiseConv2D       Builtin = 4
	DepthToSpace          Builtin = 5
	Dequantize            Builtin = 6
	EmbeddingLookup       Builtin = 7
	Floor                 Builtin = 8
	FullyConnected        Builtin = 9
	L2Normalization       Builtin = 11
	Logistic              Builtin = 14
	MaxPool2D             Builtin = 17
	Mul                   Builtin = 18
	Relu                  Builtin = 19
	ReluN1To1             Builtin = 20
	Relu6                 Builtin = 21
	Reshape               Builtin = 22
	ResizeBilinear        Builtin = 23
	Softmax               Builtin = 25
	SpaceToDepth          Builtin = 26
	Tanh                  Builtin = 28
	Custom                Builtin = 32
	Pad                   Builtin = 34
	Gather                Builtin = 36
	BatchToSpace          Builtin = 37
	SpaceToBatch          Builtin = 38
	Transpose             Builtin = 39
	Mean                  Builtin = 40
	Sub                   Builtin = 41
	Div                   Builtin = 42
	Squeeze               Builtin = 43
	SequenceLSTM          Builtin = 44
	StridedSlice          Builtin = 45
	Exp                   Builtin = 47
	Split                 Builtin = 49
	LogSoftmax            Builtin = 50
	Cast                  Builtin = 53
	Prelu                 Builtin = 54
	Maximum               Builtin = 55
	Minimum               Builtin = 57
	Less                  Builtin = 58
	Neg                   Builtin = 59
	PadV2                 Builtin = 60
	Greater               Builtin = 61
	GreaterEqual          Builtin = 62
	LessEqual             Builtin = 63
	Select                Builtin = 64
	Slice                 Builtin = 65
	Sin                   Builtin = 66
	TransposeConv         Builtin = 67
	Tile                  Builtin = 69
	ExpandDims            Builtin = 70
	Equal                 Builtin = 71
	NotEqual              Builtin = 72
	Log                   Builtin = 73
	Sum                   Builtin = 74
	Sqrt                  Builtin = 75
	Rsqrt                 Builtin = 76
	Shape                 Builtin = 77
	Pow                   Builtin = 78
	ReduceProd            Builtin = 81
	ReduceMax             Builtin = 82
	Pack                  Builtin = 83
	LogicalNot            Builtin = 87
	Unpack                Builtin = 88
	ReduceMin             Builtin = 89
	FloorDiv              Builtin = 90
	Square                Builtin = 92
	ZerosLike             Builtin = 93
	Fill                  Builtin = 94
	FloorMod              Builtin = 95
	Range                 Builtin = 96
	ResizeNearestNeighbor Builtin = 97
	LeakyRelu             Builtin = 98
	SquaredDifference     Builtin = 99
	MirrorPad             Builtin = 100
	Abs                   Builtin = 101
	SplitV                Builtin = 102
	Ceil                  Builtin = 104
	ReverseV2             Builtin = 105
	AddN                  Builtin = 106
	Cos                   Builtin = 108
	Elu                   Builtin = 111
	Quantize              Builtin = 114
	HardSwish             Builtin = 117
	SelectV2              Builtin = 123
	Densify               Builtin = 124
	BatchMatMul           Builtin = 126
	LogicalAnd            Builtin = 86
	While                 Builtin = 119
	CumSum                Builtin = 128
	CallOnce              Builtin = 129
	BroadcastTo           Builtin = 130
	Conv3D                Builtin = 132
	VarHandle             Builtin = 142
	ReadVariable          Builtin = 143
	AssignVariable        Builtin = 144
	Gelu                  Builtin = 150
	Relu0To1              Builtin = 152
)

func (b Builtin) String() string { return name(builtinNames, "operator", int(b)) }

func name(names []string, kind string, i int) string {
	if i < 0 || i >= len(names) {
		return fmt.Sprint(kind, " ", i)
	}
	return names[i]
}

var typeNames = strings.Fields(`
FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 UINT64 RESOURCE VARIANT
UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2`)

var builtinNames = strings.Fields(`
ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC
LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH
SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN
GATHER BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM
STRIDED_SLICE BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN
TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN
FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV
REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE
MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG
QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND
SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO
RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE
RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX
UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR RIGHT_SHIFT`)
