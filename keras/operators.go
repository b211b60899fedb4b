package keras

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// opsPrefix starts the class of a function of keras.ops.
const opsPrefix = "ops."

func isOperation(class string) bool { return strings.HasPrefix(class, opsPrefix) }

// operationModule returns where Keras 3 defines an operation's class.
func operationModule(class string) string {
	switch class {
	case "Relu", "Relu6", "LeakyRelu", "Gelu", "Sigmoid", "Silu", "Softmax", "Softplus", "HardSigmoid", "HardSilu",
		"Elu", "Selu", "LogSoftmax", "Normalize", "DepthToSpace", "SpaceToDepth", "DotProductAttention":
		return "keras.src.ops.nn"
	case "Cast", "Unstack", "ConvertToTensor":
		return "keras.src.ops.core"
	case "Rsqrt", "Erf", "Logsumexp":
		return "keras.src.ops.math"
	case "Resize":
		return "keras.src.ops.image"
	}
	return "keras.src.ops.numpy"
}

// A translation is the operation of Keras 3 for a function of TensorFlow.
type translation struct {
	class string
	// second is the keyword of the second operand.
	second string
	// keys renames the keywords that become settings, and defaults holds those
	// settings whose default in Keras is another.
	keys     map[string]string
	defaults object
	// prepare, if not nil, first makes the call one of the function.
	prepare func(*layers.Node)
}

// translations is keyed by the last part of the function's name.
var translations = map[string]translation{
	"add": {class: "Add", second: "y"}, "subtract": {class: "Subtract", second: "y"},
	"multiply": {class: "Multiply", second: "y"}, "divide": {class: "Divide", second: "y"},
	"truediv": {class: "TrueDivide", second: "y"}, "pow": {class: "Power", second: "y"},
	"maximum": {class: "Maximum", second: "y"}, "minimum": {class: "Minimum", second: "y"},
	"bias_add": {class: "Add", second: "bias"}, "matmul": {class: "Matmul", second: "b"},
	"getitem": {class: "GetItem", second: "slice_spec"},

	"negative": {class: "Negative"}, "abs": {class: "Absolute"}, "square": {class: "Square"}, "sqrt": {class: "Sqrt"},
	"exp": {class: "Exp"}, "tanh": {class: "Tanh"}, "sigmoid": {class: "Sigmoid"}, "softplus": {class: "Softplus"},
	"relu": {class: "Relu"}, "relu6": {class: "Relu6"}, "silu": {class: "Silu"}, "softmax": {class: "Softmax"},
	"reduce_mean": {class: "Mean"}, "reduce_sum": {class: "Sum"},
	"reduce_max": {class: "Max"}, "reduce_min": {class: "Min"},
	"concat": {class: "Concatenate"}, "stack": {class: "Stack"}, "cast": {class: "Cast"},
	"log": {class: "Log"}, "log1p": {class: "Log1p"}, "rsqrt": {class: "Rsqrt"},
	"sin": {class: "Sin"}, "cos": {class: "Cos"},
	"elu": {class: "Elu"}, "selu": {class: "Selu"}, "log_softmax": {class: "LogSoftmax"}, "swish": {class: "Silu"},
	"reduce_std": {class: "Std"}, "reduce_variance": {class: "Var"}, "l2_normalize": {class: "Normalize"},
	"reverse": {class: "Flip"}, "repeat": {class: "Repeat"}, "unstack": {class: "Unstack"},
	"depth_to_space": {class: "DepthToSpace"}, "space_to_depth": {class: "SpaceToDepth"},
	"erf": {class: "Erf"}, "reciprocal": {class: "Reciprocal"}, "gather": {class: "Take", second: "indices"},
	"reduce_logsumexp": {class: "Logsumexp"}, "reduce_prod": {class: "Prod"},
	"expand_dims": {class: "ExpandDims"}, "squeeze": {class: "Squeeze"},

	"identity":          {class: "Cast", defaults: object{"dtype": "float32"}},
	"convert_to_tensor": {class: "Cast", defaults: object{"dtype": "float32"}},
	"tile":              {class: "Tile", keys: map[string]string{"multiples": "repeats"}},
	"resize":            {class: "Resize", keys: map[string]string{"method": "interpolation"}},
	"gelu":              {class: "Gelu", defaults: object{"approximate": false}},
	"leaky_relu":        {class: "LeakyRelu", keys: map[string]string{"alpha": "negative_slope"}},
	"clip_by_value":     {class: "Clip", keys: map[string]string{"clip_value_min": "x_min", "clip_value_max": "x_max"}},
	"reshape":           {class: "Reshape", keys: map[string]string{"shape": "newshape"}},
	"transpose":         {class: "Transpose", keys: map[string]string{"perm": "axes"}},
	"pad":               {class: "Pad", second: "constant_values", keys: map[string]string{"paddings": "pad_width"}},
	"split":             {class: "Split", keys: map[string]string{"num_or_size_splits": "indices_or_sections"}},
}

// tensorFlowOperation decodes a TFOpLambda or a SlicingOpLambda of Keras 2. Its
// settings come with its call.
func (d *decoder) tensorFlowOperation(name string, config object) layers.Layer {
	function := config.Text("function")
	t, ok := translations[function[strings.LastIndex(function, ".")+1:]]
	if !ok {
		return d.unsupported("tf."+function, name)
	}
	l := layers.New(opsPrefix + t.class)
	d.translations[l] = t
	return l
}

// apply moves the keywords of a call to the operation's settings.
func (t translation) apply(n *layers.Node) error {
	if t.prepare != nil {
		t.prepare(n)
	}
	settings := object{}
	for key, value := range t.defaults {
		settings[key] = value
	}
	for key, value := range n.Keywords {
		switch {
		case key == "name", key == "conjugate", (key == "constant_values" || key == "batch_dims") && value == 0.0:
		case value == nil, key == "data_format" && value == "NHWC", key == "preserve_aspect_ratio" && value == false:
		case t.class == "Matmul" && strings.HasPrefix(key, "transpose_"): // see transposeOperands
		case key == t.second:
			n.Args = append(n.Args, translateIndex(value))
		case t.keys[key] != "":
			settings[t.keys[key]] = value
		default:
			settings[key] = value
		}
	}
	mode := settings.Text("mode")
	if mode != "" {
		settings["mode"] = strings.ToLower(mode)
	}
	sizes := settings.List("indices_or_sections")
	if sizes != nil {
		cuts, sum := []any{}, 0.0
		for _, size := range sizes[:max(len(sizes)-1, 0)] {
			n, _ := size.(float64)
			sum += n
			cuts = append(cuts, sum)
		}
		settings["indices_or_sections"] = cuts
	}
	computed := false
	layers.MapArguments(map[string]any(settings), func(layers.InputIndex) any { computed = true; return nil })
	n.Keywords = nil
	if computed {
		return fmt.Errorf("layer %q: want constant settings, got one that the model computes", n.Layer.Common().Name)
	}
	return layers.Configure(n.Layer, settings)
}

// transposeOperands puts a Swapaxes before each operand that a matmul's keywords transpose.
func transposeOperands(c *call) {
	for i, key := range []string{"transpose_a", "transpose_b"} {
		if c.keywords[key] == true && i < len(c.Inputs) {
			l := layers.New(opsPrefix + "Swapaxes").(*layers.Operation)
			l.Settings = map[string]any{"axis1": -1, "axis2": -2}
			c.Inputs[i] = layers.Call(l, c.Inputs[i])
		}
	}
}

// withoutBatchSizes returns a network's entries without those that compute
// tf.shape(x)[0], and puts −1 in its place at the start of each reshape's shape.
func withoutBatchSizes(entries []any) []any {
	shapes, sizes := map[string]bool{}, map[string]bool{}
	return slices.DeleteFunc(slices.Clone(entries), func(item any) bool {
		entry := kerasfile.AsObject(item)
		config, name := entry.Object("config"), entry.Text("name")
		source, keywords, _ := kerasfile.AsReference(append(entry.List("inbound_nodes"), nil)[0])
		switch function := config.Text("function"); {
		case function == "shape" || function == "compat.v1.shape":
			shapes[name] = true
		case shapes[source.Layer] && keywords["slice_spec"] == 0.0:
			sizes[name] = true
		case function == "reshape":
			shape := keywords.List("shape")
			if len(shape) > 0 {
				r, _, _ := kerasfile.AsReference(shape[0])
				if sizes[r.Layer] {
					shape[0] = -1.0
				}
			}
		}
		return shapes[name] || sizes[name]
	})
}

// openBatch replaces a fixed batch size by −1 in a reshape's shape.
func (d *decoder) openBatch(l layers.Layer) {
	if op, ok := l.(*layers.Operation); ok {
		shape := object(op.Settings).List("newshape")
		if len(shape) > 0 && shape[0] == d.batch {
			shape[0] = -1.0
		}
	}
}

// translateIndex rewrites the slices in an argument as Keras 3 has them.
func translateIndex(value any) any {
	switch value := value.(type) {
	case []any:
		list := slices.Clone(value)
		for i, item := range list {
			list[i] = translateIndex(item)
		}
		return list
	case map[string]any:
		if value["class_name"] == nil {
			return map[string]any{"class_name": "__slice__", "config": value}
		}
	}
	return value
}

// operands writes an operation's indices and arrays as Keras 3 reads them.
func (e *encoder) operands(node *layers.Node, args []any) []any {
	class := layers.Class(node.Layer)
	for i, arg := range args {
		list, _ := arg.([]any)
		switch {
		case len(list) == 0 || !isOperation(class):
		case class == opsPrefix+"GetItem":
			source, result := node.Inputs[0].Source()
			for e.model.LayerShapes(source.Layer) == nil { // it only takes a mask off
				source, result = source.Inputs[0].Source()
			}
			args[i] = spellOut(list, 1+len(e.model.LayerShapes(source.Layer)[result]))
		default:
			_, tensors := list[0].(object)
			dtype := "float32"
			if class == opsPrefix+"Take" {
				dtype = "int32"
			}
			if !tensors {
				args[i] = object{"class_name": "__numpy__", "config": object{"value": list, "dtype": dtype}}
			}
		}
	}
	return args
}

// spellOut replaces the ellipsis in an index, which Keras 3 cannot read from an
// .h5 file, by whole slices.
func spellOut(index []any, rank int) []any {
	i := slices.IndexFunc(index, func(item any) bool { return kerasfile.AsObject(item)["class_name"] == "__ellipsis__" })
	if i < 0 {
		return index
	}
	named := len(slices.DeleteFunc(slices.Clone(index), func(item any) bool { return item == nil })) - 1
	whole := object{"class_name": "__slice__", "config": object{"start": nil, "stop": nil, "step": nil}}
	return slices.Replace(index, i, i+1, slices.Repeat([]any{whole}, max(rank-named, 0))...)
}
