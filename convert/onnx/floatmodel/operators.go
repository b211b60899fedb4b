package floatmodel

import (
	"maps"
	"math"

	"github.com/go-qat/qat/convert/internal/importer"
)

type value = importer.Value

// An operator reads the current node, and returns its first output.
type operator func(*reader) value

// A group is the operators of one row in the manual's table.
type group struct {
	title     string
	operators map[string]operator
}

var operators = map[string]operator{}

func init() {
	for _, g := range groups() {
		maps.Copy(operators, g.operators)
	}
}

func groups() []group {
	return []group{{"Weighted", map[string]operator{
		"Conv":          (*reader).conv,
		"ConvTranspose": (*reader).convTranspose,
		"Gemm":          (*reader).gemm,
		"MatMul":        func(r *reader) value { return r.Product(r.operand(0), r.operand(1)) },
		"Einsum":        (*reader).einsum,
		"RNN":           recurrent(rnn),
		"GRU":           recurrent(gru),
		"LSTM":          recurrent(lstm),
		"Loop":          (*reader).loop,
		"Scan":          (*reader).scan,
	}}, {"Norms", map[string]operator{
		"BatchNormalization":    (*reader).batchNorm,
		"LayerNormalization":    layerNorm(false),
		"RMSNormalization":      layerNorm(true),
		"GroupNormalization":    (*reader).groupNorm,
		"InstanceNormalization": (*reader).groupNorm,
		"LpNormalization":       (*reader).lpNorm,
		"LRN":                   (*reader).responseNorm,
	}}, {"Pools and reductions", map[string]operator{
		"MaxPool":           (*reader).maxPool,
		"AveragePool":       (*reader).averagePool,
		"GlobalAveragePool": globalPool(importer.Mean),
		"GlobalMaxPool":     globalPool(importer.Max),
		"ReduceMean":        reduction(importer.Mean),
		"ReduceMax":         reduction(importer.Max),
		"ReduceMin":         reduction(importer.Min),
		"ReduceSum":         reduction(importer.Sum),
		"ReduceProd":        reduction(importer.Product),
		"ReduceL1":          reducedLength(1),
		"ReduceL2":          reducedLength(2),
		"ReduceSumSquare":   (*reader).sumOfSquares,
		"CumSum":            (*reader).runningSum,
	}}, {"Arithmetic", arithmetics()}, {"Activations", activations()}, {"Shapes", rearrangements()},
		{"Quantized", map[string]operator{
			"QuantizeLinear":   (*reader).quantize,
			"DequantizeLinear": (*reader).dequantize,
		}}, {"Mostly for constants", constantOperators()},
	}
}

func arithmetics() map[string]operator {
	return map[string]operator{
		"Add":        arithmetic(importer.Add),
		"Sub":        arithmetic(importer.Sub),
		"Mul":        arithmetic(importer.Mul),
		"Div":        arithmetic(importer.Div),
		"Sum":        variadic(importer.Add),
		"Max":        variadic(importer.Maximum),
		"Min":        variadic(importer.Minimum),
		"Mean":       func(r *reader) value { return r.Scale(variadic(importer.Add)(r), 1/float64(len(r.inputs)), 0) },
		"Neg":        func(r *reader) value { return r.Scale(r.operand(0), -1, 0) },
		"Pow":        func(r *reader) value { return r.Pow(r.operand(0), r.operand(1)) },
		"Sqrt":       func(r *reader) value { return r.Power(r.operand(0), 0.5) },
		"Reciprocal": func(r *reader) value { return r.Power(r.operand(0), -1) },
		"Erf":        func(r *reader) value { return r.Erf(r.tensor(0)) },
		"Abs":        function(importer.Abs),
		"Exp":        function(importer.Exp),
		"Log":        function(importer.Log),
		"Sin":        function(importer.Sin),
		"Cos":        function(importer.Cos),
	}
}

func activations() map[string]operator {
	return map[string]operator{
		"Relu":        func(r *reader) value { return r.Clamp(r.operand(0), 0, math.MaxFloat32) },
		"LeakyRelu":   func(r *reader) value { return r.LeakyReLU(r.tensor(0), r.float("alpha", 0.01)) },
		"PRelu":       func(r *reader) value { return r.PReLU(r.tensor(0), r.numbers(1)) },
		"Elu":         func(r *reader) value { return r.ELU(r.tensor(0), r.float("alpha", 1)) },
		"Selu":        (*reader).selu,
		"Clip":        (*reader).clip,
		"HardSigmoid": (*reader).hardSigmoid,
		"Gelu":        (*reader).gelu,
		"Softmax":     softmax((*importer.Builder).Softmax),
		"LogSoftmax":  softmax((*importer.Builder).LogSoftmax),
		"Sigmoid":     activation("sigmoid"),
		"Tanh":        activation("tanh"),
		"HardSwish":   activation("hard_silu"),
		"Softplus":    activation("softplus"),
		"Softsign":    activation("softsign"),
		"Mish":        activation("mish"),
	}
}

func rearrangements() map[string]operator {
	return map[string]operator{
		"Identity":        func(r *reader) value { return r.operand(0) },
		"Dropout":         (*reader).dropout,
		"Cast":            (*reader).cast,
		"CastLike":        (*reader).castLike,
		"Concat":          (*reader).concat,
		"Flatten":         (*reader).flatten,
		"Reshape":         (*reader).reshape,
		"Transpose":       (*reader).transpose,
		"Squeeze":         (*reader).squeeze,
		"Unsqueeze":       (*reader).unsqueeze,
		"Slice":           (*reader).slice,
		"Split":           (*reader).split,
		"Gather":          (*reader).gather,
		"ReverseSequence": (*reader).reverseSequence,
		"Pad":             (*reader).pad,
		"Resize":          (*reader).resize,
		"Upsample":        (*reader).resize,
		"Expand":          func(r *reader) value { return r.Expand(r.operand(0), r.constant(1).Ints()) },
		"Tile":            func(r *reader) value { return r.Tile(r.operand(0), r.constant(1).Ints()) },
		"DepthToSpace":    (*reader).depthToSpace,
		"SpaceToDepth":    func(r *reader) value { return r.SpaceToDepth(r.tensor(0), r.int("blocksize", 0)) },
	}
}

func constantOperators() map[string]operator {
	return map[string]operator{
		"Constant":        (*reader).constantNode,
		"ConstantOfShape": (*reader).constantOfShape,
		"Shape":           (*reader).shape,
		"Size":            (*reader).size,
		"Range":           func(r *reader) value { return r.Sequence(r.constant(0), r.constant(1), r.constant(2)) },
		"ScatterND":       (*reader).scatter,
		"Trilu":           (*reader).triangle,
		"Mod":             (*reader).mod,
		"And":             folded(math.Min),
		"Or":              folded(math.Max),
		"Floor":           function(importer.Floor),
		"Ceil":            function(importer.Ceil),
		"Round":           function(importer.Round),
		"Equal":           comparison(importer.Equal),
		"Less":            comparison(importer.Less),
		"LessOrEqual":     comparison(importer.LessEqual),
		"Greater":         comparison(importer.Greater),
		"GreaterOrEqual":  comparison(importer.GreaterEqual),
		"Not":             (*reader).not,
		"Where":           (*reader).where,
		"If":              (*reader).branch,
	}
}
