package schema

// Sparsity says which elements of a tensor its buffer holds. It is only read.
type Sparsity struct {
	// Order has the axis of each level. Those past the tensor's own go through a block.
	Order []int32
	// Blocked has the tensor's axis for each of a block's.
	Blocked []int32
	Levels  []Level
}

func (s *Sparsity) fields() []any { return []any{&s.Order, &s.Blocked, listOf(&s.Levels)} }

// A Level has all of Size positions, or if Compressed a segment of Indices for each position before it.
type Level struct {
	Compressed        bool
	Size              int32
	Segments, Indices IndexList
}

func (l *Level) fields() []any {
	return []any{&l.Compressed, &l.Size, &l.Segments.kind, &l.Segments, &l.Indices.kind, &l.Indices}
}

// An IndexList holds integers of one of three widths.
type IndexList struct {
	kind   int8
	wide   []int32
	halves []uint16
	bytes  []byte
}

func (l *IndexList) fields() []any {
	return map[int8][]any{1: {&l.wide}, 2: {&l.halves}, 3: {&l.bytes}}[l.kind]
}

// Integers returns the list.
func (l IndexList) Integers() []int {
	return appendInts(appendInts(appendInts(nil, l.wide), l.halves), l.bytes)
}

func appendInts[T int32 | uint16 | byte](all []int, list []T) []int {
	for _, v := range list {
		all = append(all, int(v))
	}
	return all
}
