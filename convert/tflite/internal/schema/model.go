package schema

// A table lists pointers to its fields in the order of schema.fbs. A nil
// stands for a field that is left out.
type table interface{ fields() []any }

// A Model is the root of a file.
type Model struct {
	Version     int32
	Codes       []OperatorCode
	Graphs      []Graph
	Description string
	Buffers     []Buffer
	Signatures  []Signature
}

func (m *Model) fields() []any {
	return []any{
		&m.Version, listOf(&m.Codes), listOf(&m.Graphs), &m.Description, listOf(&m.Buffers), nil, nil,
		listOf(&m.Signatures),
	}
}

// An OperatorCode names a kernel. Older files have only ShortBuiltin.
type OperatorCode struct {
	ShortBuiltin int8
	Custom       string
	Version      int32
	Builtin      Builtin
}

func (c *OperatorCode) fields() []any {
	return []any{&c.ShortBuiltin, &c.Custom, oneIfAbsent{&c.Version}, (*int32)(&c.Builtin)}
}

// A Graph is a list of operators, which refer to its tensors by index.
type Graph struct {
	Tensors         []Tensor
	Inputs, Outputs []int32
	Operators       []Operator
	Name            string
}

func (g *Graph) fields() []any {
	return []any{listOf(&g.Tensors), &g.Inputs, &g.Outputs, listOf(&g.Operators), &g.Name}
}

// A Tensor is a constant if its buffer has data.
type Tensor struct {
	Shape    []int32
	Type     Type
	Buffer   int32
	Name     string
	Variable bool
	Sparsity Sparsity
	// Signature, if not empty, is Shape with −1 for each size that is set at run time.
	Signature []int32
	Quantization
}

func (t *Tensor) fields() []any {
	return []any{
		&t.Shape, (*int8)(&t.Type), &t.Buffer, &t.Name, &t.Quantization, &t.Variable,
		readOnly{&t.Sparsity}, &t.Signature,
	}
}

// Quantization has one scale and zero point, or one for each position on Axis.
type Quantization struct {
	Scale   []float32
	Zero    []int64
	Details int8 // not zero for other schemes than the affine one
	Axis    int32
}

func (q *Quantization) fields() []any {
	return []any{nil, nil, &q.Scale, &q.Zero, &q.Details, nil, &q.Axis}
}

// An Operator applies a kernel. An input of -1 is absent.
type Operator struct {
	Code            int32
	Inputs, Outputs []int32
	Options
	CustomOptions []byte
	Intermediates []int32
}

func (o *Operator) fields() []any {
	return []any{&o.Code, &o.Inputs, &o.Outputs, (*int8)(&o.Kind), &o.Options, &o.CustomOptions, nil, nil, &o.Intermediates}
}

// A Buffer holds the bytes of a constant. Those of a large model lie after the
// tables, at Offset, from where [Decode] fetches them.
type Buffer struct {
	Data         []byte
	Offset, Size int64
}

func (b *Buffer) fields() []any { return []any{&b.Data, &b.Offset, &b.Size} }

// A Signature names the inputs and outputs of a graph.
type Signature struct {
	Inputs, Outputs []Port
	Key             string
	Graph           int32
}

func (s *Signature) fields() []any {
	return []any{listOf(&s.Inputs), listOf(&s.Outputs), &s.Key, nil, &s.Graph}
}

// A Port names a tensor in a signature.
type Port struct {
	Name   string
	Tensor int32
}

func (p *Port) fields() []any { return []any{&p.Name, &p.Tensor} }

// Fields that need more than a pointer.
type (
	oneIfAbsent  struct{ value *int32 }
	trueIfAbsent struct{ value *bool }
	readOnly     struct{ table table }
	list         struct {
		length int
		resize func(n int)
		at     func(i int) table
	}
)

func listOf[T any, P interface {
	*T
	table
}](items *[]T) list {
	return list{len(*items), func(n int) { *items = make([]T, n) }, func(i int) table { return P(&(*items)[i]) }}
}
