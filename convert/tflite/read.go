package tflite

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/dataflow"
	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/integer"
)

// ErrFloat is what [Read] returns for a model that is not quantized.
var ErrFloat = errors.New("the TFLite model is not quantized")

// Read returns a model of the micro target that computes what TFLite Micro
// does with the file, from a freshly reset state. Its variables become states.
//
// Where the file converts its inputs and outputs from and to float32, the model
// has their codes. A uint8 becomes an int8 of the same real value, 128 lower.
// One error names all the operators that cannot be run.
func Read(data []byte) (*integer.Model, error) {
	g, err := dataflow.Load(data)
	if err != nil {
		return nil, err
	}
	if isFloat(g) {
		return nil, ErrFloat
	}
	m, err := described(g.Name, g.Description)
	if err != nil {
		return nil, err
	}
	r := &reader{
		Builder:   integer.Builder{Model: m},
		tensors:   map[*dataflow.Value]*integer.Tensor{},
		made:      map[*integer.Tensor]*integer.Layer{},
		lookUps:   map[*dataflow.Value]lookUp{},
		producers: map[*dataflow.Value]*dataflow.Node{},
		derived:   map[derivation][]int32{},
		tables:    map[*int32][2]int32{}, functions: map[tabulation]*integer.Table{},
		islands: map[*dataflow.Value]island{},
		budget:  1<<26 + 8*len(data),
	}
	r.quantizeVariables(g)
	r.forms = newForms(g, r)
	r.forms.undoSoftmaxes()
	r.forms.undoPolylines()
	r.forms.undo()
	if err := cmp.Or(r.err, g.Refuse(refusal)); err != nil {
		return nil, err
	}
	for _, v := range g.Inputs {
		r.input(v, g)
	}
	for _, s := range g.States {
		r.openState(s, g)
	}
	for _, n := range g.Nodes {
		if r.err != nil {
			return nil, r.err
		}
		r.node(n)
		if r.err != nil {
			return nil, fmt.Errorf("%s %q: %w", n.Kind(), n.Outputs[0].Name, r.err)
		}
	}
	for _, v := range g.Outputs {
		r.output(v)
	}
	for i, s := range g.States {
		r.closeState(&r.Model.States[i], s)
	}
	r.DropUnused()
	if r.ok(r.err) && r.ok(r.Model.Validate()) {
		return r.Model, nil
	}
	return nil, r.err
}

// An operator is how to read one kind of node.
type operator struct {
	inputs int // that it cannot do without
	read   func(r *reader, n *dataflow.Node)
}

// operators is filled by init, since reading some of them consults it.
var operators map[schema.Builtin]operator

func init() {
	operators = map[schema.Builtin]operator{
		schema.Conv2D:          {2, (*reader).conv},
		schema.DepthwiseConv2D: {2, (*reader).conv},
		schema.TransposeConv:   {2, (*reader).transposeConv},
		schema.FullyConnected:  {2, (*reader).dense},
		schema.SequenceLSTM:    {1, (*reader).lstm},
		schema.BatchMatMul:     {2, (*reader).matMul},

		schema.MaxPool2D:      {1, (*reader).pool},
		schema.AveragePool2D:  {1, (*reader).pool},
		schema.Mean:           {2, (*reader).reduce},
		schema.Sum:            {2, (*reader).reduce},
		schema.ReduceMax:      {2, (*reader).reduce},
		schema.ResizeBilinear: {1, (*reader).bilinear},

		schema.Add:     {2, (*reader).binary},
		schema.Sub:     {2, (*reader).binary},
		schema.Mul:     {2, (*reader).binary},
		schema.Maximum: {2, (*reader).binary},
		schema.Minimum: {2, (*reader).binary},
		schema.Prelu:   {2, (*reader).prelu},
		schema.Softmax: {1, (*reader).softmax},

		schema.Logistic:   {1, (*reader).function},
		schema.Tanh:       {1, (*reader).function},
		schema.HardSwish:  {1, (*reader).function},
		schema.Relu:       {1, (*reader).function},
		schema.Relu6:      {1, (*reader).function},
		schema.LeakyRelu:  {1, (*reader).function},
		schema.Elu:        {1, (*reader).function},
		schema.Quantize:   {1, (*reader).quantize},
		schema.Dequantize: {1, (*reader).dequantize},
		schema.Cast:       {1, (*reader).cast},
		schema.Div:        {2, nil}, // of int32, and so deferred

		schema.Reshape:               {1, (*reader).reshape},
		schema.Squeeze:               {1, (*reader).reshape},
		schema.ExpandDims:            {1, (*reader).reshape},
		schema.Pad:                   {2, (*reader).pad},
		schema.PadV2:                 {3, (*reader).pad},
		schema.Fill:                  {1, (*reader).fill},
		schema.Transpose:             {2, (*reader).transpose},
		schema.Gather:                {2, (*reader).gather},
		schema.Concatenation:         {1, (*reader).join},
		schema.Pack:                  {1, (*reader).join},
		schema.Split:                 {2, (*reader).split},
		schema.SplitV:                {2, (*reader).split},
		schema.Unpack:                {1, (*reader).split},
		schema.SpaceToDepth:          {1, (*reader).blocks},
		schema.DepthToSpace:          {1, (*reader).blocks},
		schema.Slice:                 {2, (*reader).pick},
		schema.StridedSlice:          {4, (*reader).pick},
		schema.ReverseV2:             {2, (*reader).pick},
		schema.Tile:                  {1, (*reader).pick},
		schema.MirrorPad:             {2, (*reader).pick},
		schema.ResizeNearestNeighbor: {1, (*reader).pick},
	}
}

func hasType(values []*dataflow.Value, types ...schema.Type) bool {
	return slices.ContainsFunc(values, func(v *dataflow.Value) bool { return v != nil && slices.Contains(types, v.Type) })
}

var codeTypes = []schema.Type{schema.Int4, schema.Int8, schema.Uint8, schema.Int16}

// isFloat reports whether a model has float32 tensors, and none that is quantized.
func isFloat(g *dataflow.Graph) bool {
	values := slices.Concat(g.Inputs, g.Outputs)
	for _, n := range g.Nodes {
		values = append(append(values, n.Inputs...), n.Outputs...)
	}
	quantized := func(v *dataflow.Value) bool {
		return v != nil && len(v.Scale) > 0 && slices.Contains(codeTypes, v.Type)
	}
	return hasType(values, schema.Float32) && !slices.ContainsFunc(values, quantized)
}

// refusal says what is wrong with a node's kind or types, if anything.
func refusal(n *dataflow.Node) string {
	_, known := operators[n.Op]
	float := hasType(n.Inputs, schema.Float32) || hasType(n.Outputs, schema.Float32)
	switch {
	case n.Op == schema.Quantize || n.Op == schema.Dequantize:
	case floatFunctions[n.Op] != nil && hasType(n.Inputs, schema.Float32):
	case hasType(n.Outputs, schema.Float32) && hasType(n.Inputs, codeTypes...):
		return "hybrid " + n.Kind() + " (integer weights on float32 activations)"
	case !known, n.Op == schema.Div && n.Outputs[0].Type != schema.Int32:
		return n.Kind()
	case float:
		return "float32 " + n.Kind() + " in a quantized model"
	case hasType(n.Inputs, schema.Uint8) || hasType(n.Outputs, schema.Uint8):
		return "uint8 " + n.Kind() + " (convert the model to int8)"
	}
	return ""
}

func (r *reader) node(n *dataflow.Node) {
	op := operators[n.Op]
	if floatFunctions[n.Op] != nil && hasType(n.Inputs, schema.Float32) {
		op = operator{1, (*reader).floatFunction}
	}
	if len(n.Inputs) < op.inputs || slices.Contains(n.Inputs[:op.inputs], nil) {
		r.fail("want %d operands", op.inputs)
		return
	}
	r.name = n.Outputs[0].Name
	if r.ok(n.Unread()) && !r.deferred(n) {
		op.read(r, n)
	}
}

// input adds a model input: v, or what a float32 v is first quantized to.
func (r *reader) input(v *dataflow.Value, g *dataflow.Graph) {
	t := r.describe(r.codesOf(v, g))
	t.Name, r.tensors[v] = v.Name, t
	r.Model.Inputs = append(r.Model.Inputs, t)
}

func (r *reader) output(v *dataflow.Value) {
	if r.islands[v].functions != nil {
		r.fail("output %q is computed in float32", v.Name)
	}
	t := r.softmaxLast(r.operand(v))
	if t.Name != v.Name {
		r.name = v.Name
		t = r.layer(&integer.Reshape{}, t.Like(t.Shape), t)
	}
	r.Model.Outputs = append(r.Model.Outputs, t)
}
