package onnx

import (
	"encoding/binary"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	irVersion = 7 // and 8 with functions
	opset     = 13
)

// A message is an encoded protocol buffer. The field numbers in this file are
// those of onnx.proto.
type message []byte

func (m message) int(field protowire.Number, values ...int) message {
	for _, v := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(v))
	}
	return m
}

func (m message) bytes(field protowire.Number, values ...message) message {
	for _, v := range values {
		m = protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), v)
	}
	return m
}

func (m message) text(field protowire.Number, values ...string) message {
	for _, v := range values {
		m = m.bytes(field, message(validText(v)))
	}
	return m
}

func validText(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

// An element is a TensorProto.DataType.
type element int

const (
	typeFloat  element = 1
	typeUint8  element = 2
	typeInt8   element = 3
	typeInt16  element = 5
	typeInt32  element = 6
	typeInt64  element = 7
	typeDouble element = 11
)

// The values of AttributeProto.AttributeType.
const (
	attributeInt    = 2
	attributeTensor = 4
	attributeGraph  = 5
	attributeFloats = 6
	attributeInts   = 7
)

// tensorProto encodes a tensor, less its name, from a number or a slice of them.
func tensorProto(e element, shape []int, values any) message {
	raw, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for a type of no fixed size
	return message{}.int(1, shape...).int(2, int(e)).bytes(9, raw)
}

func namedTensor(tensor message, name string) message { return tensor.text(8, name) }

func intAttribute(name string, v int) message {
	return message{}.text(1, name).int(3, v).int(20, attributeInt)
}

func intsAttribute(name string, v ...int) message {
	return message{}.text(1, name).int(8, v...).int(20, attributeInts)
}

func floatsAttribute(name string, v ...float32) message {
	packed, _ := binary.Append(nil, binary.LittleEndian, v) // float32 has a fixed size
	return message{}.text(1, name).bytes(7, packed).int(20, attributeFloats)
}

func graphAttribute(name, graphName string, nodes, inputs, outputs []message) message {
	return message{}.text(1, name).bytes(6, graphProto(graphName, nodes, inputs, outputs)).int(20, attributeGraph)
}

func graphProto(name string, nodes, inputs, outputs []message) message {
	return message{}.bytes(1, nodes...).text(2, name).bytes(11, inputs...).bytes(12, outputs...)
}

func nodeProto(op, output string, inputs []string, attributes []message) message {
	return message{}.text(1, inputs...).text(2, output).text(3, output).text(4, op).bytes(5, attributes...)
}

// valueInfo describes a batch of samples.
func valueInfo(name string, e element, sample []int) message {
	shape := message{}.bytes(1, message{}.text(2, "batch"))
	for _, n := range sample {
		shape = shape.bytes(1, message{}.int(1, n))
	}
	return message{}.text(1, name).bytes(2, message{}.bytes(1, message{}.int(1, int(e)).bytes(2, shape)))
}

func property(key, value string) message { return message{}.text(1, key).text(2, value) }

func (g *graph) modelProto(name string) message {
	body := graphProto(name, g.nodes, g.inputs, g.outputs).bytes(5, g.initializers...)
	model := message{}.int(1, irVersion+min(len(g.operators), 1)).text(2, "qat").bytes(7, body).bytes(8, message{}.int(2, opset)).bytes(14, g.properties...)
	if g.operators != nil {
		model = model.bytes(8, message{}.text(1, Domain).int(2, DomainVersion))
	}
	for _, o := range g.operators {
		model = model.bytes(25, o.define())
	}
	return model
}
