package wire

import "google.golang.org/protobuf/encoding/protowire"

// A Field is a field's number. Its name is that of its message in onnx.proto, less "Proto", and then its own.
type Field = protowire.Number

// The fields that are used.
const (
	ModelIRVersion     Field = 1
	ModelProducerName  Field = 2
	ModelGraph         Field = 7
	ModelOpsetImport   Field = 8
	ModelMetadataProps Field = 14
	ModelFunctions     Field = 25

	OpsetDomain  Field = 1 // of OperatorSetIdProto
	OpsetVersion Field = 2

	EntryKey   Field = 1 // of StringStringEntryProto
	EntryValue Field = 2

	GraphNode        Field = 1
	GraphName        Field = 2
	GraphInitializer Field = 5
	GraphInput       Field = 11
	GraphOutput      Field = 12
	GraphValueInfo   Field = 13

	FunctionName        Field = 1
	FunctionInput       Field = 4
	FunctionOutput      Field = 5
	FunctionAttribute   Field = 6
	FunctionNode        Field = 7
	FunctionOpsetImport Field = 9
	FunctionDomain      Field = 10

	NodeInput     Field = 1
	NodeOutput    Field = 2
	NodeName      Field = 3
	NodeOpType    Field = 4
	NodeAttribute Field = 5
	NodeDomain    Field = 7

	AttributeName        Field = 1
	AttributeFloat       Field = 2 // f
	AttributeInt         Field = 3 // i
	AttributeString      Field = 4 // s
	AttributeTensor      Field = 5 // t
	AttributeGraph       Field = 6 // g
	AttributeFloats      Field = 7
	AttributeInts        Field = 8
	AttributeStrings     Field = 9
	AttributeType        Field = 20
	AttributeRefAttrName Field = 21

	ValueInfoName      Field = 1
	ValueInfoType      Field = 2
	TypeTensorType     Field = 1
	TensorTypeElemType Field = 1 // of TypeProto.Tensor
	TensorTypeShape    Field = 2
	ShapeDim           Field = 1 // of TensorShapeProto
	DimValue           Field = 1
	DimParam           Field = 2

	TensorDims         Field = 1
	TensorDataType     Field = 2
	TensorFloatData    Field = 4
	TensorInt32Data    Field = 5
	TensorInt64Data    Field = 7
	TensorName         Field = 8
	TensorRawData      Field = 9
	TensorDoubleData   Field = 10
	TensorExternalData Field = 13
	TensorDataLocation Field = 14
)

// External is the TensorDataLocation of data that lies in another file.
const External = 1

// A DataType is the type of a tensor's elements.
type DataType int

// The data types that are used.
const (
	Float   DataType = 1
	Uint8   DataType = 2
	Int8    DataType = 3
	Uint16  DataType = 4
	Int16   DataType = 5
	Int32   DataType = 6
	Int64   DataType = 7
	Bool    DataType = 9
	Float16 DataType = 10
	Double  DataType = 11
	Uint4   DataType = 21
	Int4    DataType = 22
)

// A Kind is the value of an AttributeType.
type Kind int

// The kinds of attributes that are used.
const (
	KindFloat   Kind = 1
	KindInt     Kind = 2
	KindString  Kind = 3
	KindTensor  Kind = 4
	KindGraph   Kind = 5
	KindFloats  Kind = 6
	KindInts    Kind = 7
	KindStrings Kind = 8
)
