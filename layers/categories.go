package layers

import (
	"slices"
	"sort"

	"github.com/go-qat/qat/internal/graph"
)

func init() { register(&CategoryEncoding{}, &IntegerLookup{}, &Discretization{}) }

// A category is how to tell which of n whole numbers each element of a value is. A
// quantized model cannot compute an index, so the layers that read one use this instead.
type category struct {
	n      int
	oneHot func() *Value // has one more axis than the value, of length n
}

// oneHot returns the encoding in depth channels of a value that a layer has made a category.
func (b *Builder) oneHot(c category, depth int) *Value {
	if depth < c.n {
		return b.Errorf("want room for the %d categories of its input, got %d", c.n, depth)
	}
	y := c.oneHot()
	if depth == c.n {
		return y
	}
	flat := b.pad(b.reshape(y, y.Size()/c.n, c.n, 1), [2][2]int{{}, {0, depth - c.n}})
	return b.reshape(flat, append(slices.Clone(y.Shape[:len(y.Shape)-1]), depth)...)
}

// tabulate replaces each index in x by a constant row, which fill sets.
func (b *Builder) tabulate(x *Value, rows, width int, fill func(index int, row []float32)) *Value {
	if !b.reserveConstants(min(rows, maxConstants) * min(width, maxConstants)) {
		return x
	}
	table := &graph.Param{Name: b.prefix + "/table", Shape: []int{rows, width}, Frozen: true}
	table.Data = make([]float32, rows*width)
	for i := range rows {
		fill(i, table.Data[i*width:][:width])
	}
	return b.apply(graph.Gather{Table: table, Width: width}, x)
}

// encode gives the categories of x in one of Keras's output modes other than "int".
func (b *Builder) encode(x *Value, c category, depth int, mode string) *Value {
	if !slices.Contains([]string{"one_hot", "multi_hot", "count"}, mode) {
		return b.Errorf("the output_mode %q is not supported", mode)
	}
	if mode != "one_hot" && (len(x.Shape) > 1 || b.scalars[x]) {
		return b.Errorf("the output_mode %q wants a vector, got shape %v", mode, b.dims(x))
	}
	y, last := b.oneHot(c, depth), len(x.Shape)-1
	switch {
	case b.Failed():
		return y
	case x.Channels() == 1:
		return b.reshape(y, append(slices.Clone(x.Shape[:last]), depth)...)
	case mode == "multi_hot":
		return b.reduce(y, []int{last}, largest, false)
	case mode == "count":
		return b.rescale(b.reduce(y, []int{last}, mean, false), x.Channels(), 0)
	}
	return y
}

// CategoryEncoding turns whole numbers from 0 to below NumTokens into vectors. OutputMode
// is "one_hot", or for one vector from a list of numbers "multi_hot", the default, or "count".
type CategoryEncoding struct {
	Base
	NumTokens  int      `keras:"num_tokens"`
	OutputMode string   `keras:"output_mode,default=multi_hot"`
	_          struct{} `keras:"sparse,only=false"`
}

// Emit implements [Layer].
func (l *CategoryEncoding) Emit(b *Builder, x *Value) *Value {
	if l.NumTokens < 1 {
		return b.Errorf("want at least 1 token, got %d", l.NumTokens)
	}
	c, ok := b.categories[x]
	if !ok {
		c = category{l.NumTokens, func() *Value {
			return b.tabulate(x, l.NumTokens, l.NumTokens, func(i int, row []float32) { row[i] = 1 })
		}}
	}
	return b.encode(x, c, l.NumTokens, l.OutputMode)
}

// IntegerLookup numbers the whole numbers in Vocabulary. Before them come the mask
// token, if there is one, and NumOOVIndices places for all other numbers. OutputMode is
// "int", the default, or one of [CategoryEncoding]'s.
//
// It runs as a table, so its input must lie from 0 to below 256 or, if that is more,
// twice the largest token.
type IntegerLookup struct {
	Base
	Vocabulary     []int    `keras:"vocabulary"`
	NumOOVIndices  int      `keras:"num_oov_indices,default=1"`
	MaskToken      *int     `keras:"mask_token"`
	OOVToken       *int     `keras:"oov_token,omitzero"`
	MaxTokens      int      `keras:"max_tokens,omitzero"`
	PadToMaxTokens bool     `keras:"pad_to_max_tokens"`
	OutputMode     string   `keras:"output_mode,default=int"`
	_              struct{} `keras:"invert,only=false"`
	_              struct{} `keras:"sparse,only=false"`
	_              struct{} `keras:"oov_method,only=floormod"`
	_              struct{} `keras:"vocabulary_dtype"`
	_              struct{} `keras:"vocabulary_size"`
}

// tokens returns the vocabulary without the special tokens that Keras may list first.
func (l *IntegerLookup) tokens() []int {
	oov := -1
	if l.OOVToken != nil {
		oov = *l.OOVToken
	}
	special := func(token int) bool { return token == oov || l.isMask(token) }
	return slices.DeleteFunc(slices.Clone(l.Vocabulary), special)
}

func (l *IntegerLookup) isMask(token int) bool { return l.MaskToken != nil && token == *l.MaskToken }

// Emit implements [Layer].
func (l *IntegerLookup) Emit(b *Builder, x *Value) *Value {
	tokens, others := l.tokens(), l.NumOOVIndices
	switch {
	case len(tokens) == 0:
		return b.Errorf("it has no vocabulary: one that it has adapted to is read only from a .keras file")
	case slices.Min(tokens) < 0 || slices.Max(tokens) > maxExtent:
		return b.Errorf("want tokens from 0 to %d, got %d to %d", maxExtent, slices.Min(tokens), slices.Max(tokens))
	case others < 1 || others > maxExtent: // a device cannot refuse an unknown token
		return b.Errorf("want 1 to %d indices for unknown tokens, got %d", maxExtent, others)
	}
	first := 0 // of the indices for unknown tokens
	if l.MaskToken != nil && l.OutputMode == "int" {
		first = 1
	}
	indices := make([]int, max(256, 2*slices.Max(tokens)))
	for token := range indices {
		indices[token] = first + token%others
		if l.isMask(token) {
			indices[token] = first - 1 // which in the other modes is no index
		}
	}
	for i, token := range tokens {
		indices[token] = first + others + i
	}
	n := first + others + len(tokens)
	c := category{n, func() *Value {
		return b.tabulate(x, len(indices), n, func(token int, row []float32) {
			if indices[token] >= 0 {
				row[indices[token]] = 1
			}
		})
	}}
	if l.OutputMode != "int" && l.PadToMaxTokens {
		return b.encode(x, c, l.MaxTokens, l.OutputMode)
	}
	if l.OutputMode != "int" {
		return b.encode(x, c, n, l.OutputMode)
	}
	y := b.tabulate(x, len(indices), 1, func(token int, row []float32) { row[0] = float32(indices[token]) })
	y = b.reshape(y, x.Shape...)
	b.categories[y] = c
	return y
}

// Discretization gives each number the index of its bin, which is how many of the
// ascending BinBoundaries it reaches. OutputMode is as for [IntegerLookup].
type Discretization struct {
	Base
	BinBoundaries []float32 `keras:"bin_boundaries"`
	OutputMode    string    `keras:"output_mode,default=int"`
	_             struct{}  `keras:"num_bins"`
	_             struct{}  `keras:"epsilon"`
	_             struct{}  `keras:"sparse,only=false"`
}

// Emit implements [Layer].
func (l *Discretization) Emit(b *Builder, x *Value) *Value {
	bounds := slices.Clone(l.BinBoundaries)
	if len(bounds) == 0 || len(bounds) > 255 || !slices.IsSorted(bounds) {
		return b.Errorf("want 1 to 255 ascending bin_boundaries, got %s", brief(bounds))
	}
	bin := func(x float32) int { return sort.Search(len(bounds), func(i int) bool { return x < bounds[i] }) }
	flat := func(_, _ float32) float32 { return 0 }
	c := category{len(bounds) + 1, func() *Value {
		column, flags := b.reshape(x, x.Size(), 1), make([]*Value, len(bounds)+1)
		for i := range flags {
			inBin := func(x float32) float32 { return float32(indicator(bin(x) == i)) }
			flags[i] = b.Function("in_bin", inBin, flat, column)
		}
		return b.reshape(b.concat(1, flags), append(slices.Clone(x.Shape), len(flags))...)
	}}
	if l.OutputMode != "int" {
		return b.encode(x, c, c.n, l.OutputMode)
	}
	y := b.Function("bin", func(x float32) float32 { return float32(bin(x)) }, flat, x)
	b.categories[y] = c
	return y
}
