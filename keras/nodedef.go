package keras

import (
	"strconv"

	"github.com/go-qat/qat/internal/kerasfile"
	"github.com/go-qat/qat/layers"
)

// Before version 2.4, TensorFlow recorded an operator as a TensorFlowOpLayer: a
// node of its graph, with constants among its operands.

// nodeOps gives the function of each op, and the keywords of its operands after the first.
var nodeOps = map[string][]string{
	"Add": {"add", "y"}, "AddV2": {"add", "y"}, "BiasAdd": {"add", "y"}, "Sub": {"subtract", "y"}, "Mul": {"multiply", "y"},
	"RealDiv": {"truediv", "y"}, "Pow": {"pow", "y"}, "Maximum": {"maximum", "y"}, "Minimum": {"minimum", "y"},
	"Neg": {"negative"}, "Abs": {"abs"}, "Square": {"square"}, "Sqrt": {"sqrt"}, "Rsqrt": {"rsqrt"},
	"Exp": {"exp"}, "Log": {"log"},
	"Relu": {"relu"}, "Relu6": {"relu6"}, "LeakyRelu": {"leaky_relu"}, "Elu": {"elu"}, "Selu": {"selu"}, "Tanh": {"tanh"},
	"Sigmoid": {"sigmoid"}, "Softplus": {"softplus"}, "Softmax": {"softmax"}, "Identity": {"identity"},
	"Mean": {"reduce_mean", "axis"}, "Sum": {"reduce_sum", "axis"},
	"Max": {"reduce_max", "axis"}, "Min": {"reduce_min", "axis"},
	"Reshape": {"reshape", "shape"}, "Transpose": {"transpose", "perm"},
	"ExpandDims": {"expand_dims", "axis"}, "Squeeze": {"squeeze"},
	"Pad": {"pad", "paddings"}, "Tile": {"tile", "multiples"}, "DepthToSpace": {"depth_to_space"},
	"ConcatV2": {"concat"}, "Pack": {"stack"}, "StridedSlice": {"getitem", "begin", "end", "strides"},
}

// nodeAttributes renames the attributes that are settings, and drops those of types.
var nodeAttributes = map[string]string{
	"keep_dims": "keepdims", "squeeze_dims": "axis",
	"T": "", "N": "", "Tidx": "", "Tshape": "", "Tperm": "", "Tdim": "",
	"Tpaddings": "", "Tmultiples": "", "Index": "", "_cloned": "",
}

func (d *decoder) tensorFlowNode(name string, config object) layers.Layer {
	op := config.Object("node_def").Text("op")
	form := nodeOps[op]
	if form == nil {
		return d.unsupported("TensorFlowOpLayer "+op, name)
	}
	l := d.tensorFlowOperation(name, object{"function": form[0]})
	t := d.translations[l]
	t.prepare = func(n *layers.Node) { asFunctionCall(n, config, form) }
	d.translations[l] = t
	return l
}

// asFunctionCall gives a node the arguments of the op's function.
func asFunctionCall(n *layers.Node, config object, form []string) {
	tensors := n.Args
	if list, ok := singleOrList(n.Args).([]any); ok {
		tensors = list
	}
	var operands []any
	for constants := config.Object("constants"); ; {
		if c, ok := constants[strconv.Itoa(len(operands))]; ok {
			operands = append(operands, c)
		} else if len(tensors) > 0 {
			operands, tensors = append(operands, tensors[0]), tensors[1:]
		} else {
			break
		}
	}
	keywords := object{}
	for key, attribute := range config.Object("node_def").Object("attr") {
		if renamed, ok := nodeAttributes[key]; ok {
			key = renamed
		}
		value := attributeValue(attribute)
		if key != "" && value != nil {
			keywords[key] = value
		}
	}
	switch last := len(operands) - 1; {
	case last < 0:
		return
	case form[0] == "concat":
		keywords["axis"], operands = operands[last], []any{operands[:last]}
	case form[0] == "stack":
		operands = []any{operands}
	}
	for i, keyword := range form[1:min(len(form), len(operands))] {
		keywords[keyword] = operands[1+i]
	}
	if form[0] == "getitem" {
		keywords = object{"slice_spec": stridedIndex(keywords)}
	}
	n.Args, n.Keywords = operands[:1], keywords
}

// attributeValue reads an attribute as Protocol Buffers write it in JSON.
func attributeValue(attribute any) any {
	for kind, value := range kerasfile.AsObject(attribute) {
		switch text, _ := value.(string); {
		case kind == "list":
			return attributeValue(value)
		case kind == "s":
			return map[string]string{"TkhXQw==": "NHWC"}[text] // in Base64
		case kind == "i" && text != "":
			n, _ := strconv.ParseFloat(text, 64)
			return n
		case kind == "i":
			var all []any
			for _, item := range object(kerasfile.AsObject(attribute)).List(kind) {
				all = append(all, attributeValue(map[string]any{kind: item}))
			}
			return all
		}
		return value
	}
	return nil
}

// stridedIndex returns the index that the operands and the bit masks of a StridedSlice stand for.
func stridedIndex(op object) (index []any) {
	for i := range min(len(op.List("begin")), len(op.List("end")), len(op.List("strides"))) {
		has := func(mask string) bool { return int(op.Number(mask+"_mask"))>>i&1 == 1 }
		bound := func(key string) any {
			if has(key) {
				return nil
			}
			return op.List(key)[i]
		}
		switch {
		case has("ellipsis"):
			index = append(index, map[string]any{"class_name": "__ellipsis__"})
		case has("new_axis"):
			index = append(index, nil)
		case has("shrink_axis"):
			index = append(index, op.List("begin")[i])
		case op.List("strides")[i] == 1.0:
			index = append(index, map[string]any{"start": bound("begin"), "stop": bound("end"), "step": nil})
		default:
			step := op.List("strides")[i]
			index = append(index, map[string]any{"start": bound("begin"), "stop": bound("end"), "step": step})
		}
	}
	return index
}
