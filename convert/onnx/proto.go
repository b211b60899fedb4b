package onnx

import (
	"encoding/binary"

	"github.com/go-qat/qat/convert/onnx/internal/wire"
)

const (
	irVersion = 7 // and 8 with functions
	opset     = 13
)

type message = wire.Message

// tensorProto encodes a tensor, less its name, from a number or a slice of them.
func tensorProto(t wire.DataType, shape []int, values any) message {
	raw, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for a type of no fixed size
	return message{}.AddInts(wire.TensorDims, shape...).AddInts(wire.TensorDataType, int(t)).Add(wire.TensorRawData, raw)
}

// attribute encodes one whose value is a field of another message.
func attribute(name string, kind wire.Kind, value message) message {
	return append(message{}.AddText(wire.AttributeName, name), value...).AddInts(wire.AttributeType, int(kind))
}

func intAttribute(name string, v int) message {
	return attribute(name, wire.KindInt, message{}.AddInts(wire.AttributeInt, v))
}

func intsAttribute(name string, v ...int) message {
	return attribute(name, wire.KindInts, message{}.AddInts(wire.AttributeInts, v...))
}

func textAttribute(name, text string) message {
	return attribute(name, wire.KindString, message{}.AddText(wire.AttributeString, text))
}

func floatsAttribute(name string, v ...float32) message {
	packed, _ := binary.Append(nil, binary.LittleEndian, v) // float32 has a fixed size
	return attribute(name, wire.KindFloats, message{}.Add(wire.AttributeFloats, packed))
}

func tensorAttribute(name string, tensor message) message {
	return attribute(name, wire.KindTensor, message{}.Add(wire.AttributeTensor, tensor))
}

func graphAttribute(name, graphName string, nodes, inputs, outputs []message) message {
	body := graphProto(graphName, nodes, inputs, outputs)
	return attribute(name, wire.KindGraph, message{}.Add(wire.AttributeGraph, body))
}

func graphProto(name string, nodes, inputs, outputs []message) message {
	return message{}.Add(wire.GraphNode, nodes...).AddText(wire.GraphName, name).
		Add(wire.GraphInput, inputs...).Add(wire.GraphOutput, outputs...)
}

func nodeProto(op, output string, inputs []string, attributes []message) message {
	return message{}.AddText(wire.NodeInput, inputs...).AddText(wire.NodeOutput, output).
		AddText(wire.NodeName, output).AddText(wire.NodeOpType, op).Add(wire.NodeAttribute, attributes...)
}

// valueInfo describes a batch of samples.
func valueInfo(name string, t wire.DataType, sample []int) message {
	return typedInfo(name, t, sample, message{}.AddText(wire.DimParam, "batch"))
}

// typedInfo describes a tensor of the given sizes, which follow any open axes.
func typedInfo(name string, t wire.DataType, sizes []int, open ...message) message {
	shape := message{}.Add(wire.ShapeDim, open...)
	for _, n := range sizes {
		shape = shape.Add(wire.ShapeDim, message{}.AddInts(wire.DimValue, n))
	}
	tensorType := message{}.AddInts(wire.TensorTypeElemType, int(t)).Add(wire.TensorTypeShape, shape)
	typ := message{}.Add(wire.TypeTensorType, tensorType)
	return message{}.AddText(wire.ValueInfoName, name).Add(wire.ValueInfoType, typ)
}

func property(key, value string) message {
	return message{}.AddText(wire.EntryKey, key).AddText(wire.EntryValue, value)
}

func standardOpset() message { return message{}.AddInts(wire.OpsetVersion, opset) }

func (g *graph) modelProto(name string) message {
	body := graphProto(name, g.nodes, g.inputs, g.outputs).Add(wire.GraphInitializer, g.initializers...)
	model := message{}.AddInts(wire.ModelIRVersion, irVersion+min(len(g.operators), 1)).
		AddText(wire.ModelProducerName, "qat").Add(wire.ModelGraph, body).
		Add(wire.ModelOpsetImport, standardOpset()).Add(wire.ModelMetadataProps, g.properties...)
	if g.operators != nil {
		ours := message{}.AddText(wire.OpsetDomain, Domain).AddInts(wire.OpsetVersion, DomainVersion)
		model = model.Add(wire.ModelOpsetImport, ours)
	}
	for _, o := range g.operators {
		model = model.Add(wire.ModelFunctions, o.define())
	}
	return model
}
