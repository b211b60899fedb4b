package cpu

import (
	"encoding/binary"
	"hash"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// An adapter makes a gorgonia op of two functions.
type adapter struct {
	name  string
	shape tensor.Shape // of the result; empty for a scalar
	do    func(in []gorgonia.Value) (gorgonia.Value, error)
	// diff returns a gradient node for each child that wrt marks. Both are nil
	// for an op that is not differentiated.
	diff func(out, grad *gorgonia.Node) (gorgonia.Nodes, error)
	wrt  []bool

	id    uint32
	types []hm.Type
}

var lastAdapter atomic.Uint32

// inPlace returns an op whose value is always result, which do fills.
func inPlace(name string, result gorgonia.Value, do func()) *adapter {
	return &adapter{name: name, shape: result.Shape(), do: func([]gorgonia.Value) (gorgonia.Value, error) {
		do()
		return result, nil
	}}
}

// apply adds the op to its children's graph.
func (a *adapter) apply(children ...*gorgonia.Node) (*gorgonia.Node, error) {
	// gorgonia merges nodes whose ops have one Hashcode, so each has its own.
	a.id = lastAdapter.Add(1)
	for _, child := range children {
		a.types = append(a.types, child.Type())
	}
	if a.wrt == nil {
		a.wrt = make([]bool, len(children))
	}
	return gorgonia.ApplyOp(a, children...)
}

func (a *adapter) Arity() int            { return len(a.types) }
func (a *adapter) ReturnsPtr() bool      { return false }
func (a *adapter) CallsExtern() bool     { return false }
func (a *adapter) OverwritesInput() int  { return -1 }
func (a *adapter) Hashcode() uint32      { return a.id }
func (a *adapter) WriteHash(h hash.Hash) { h.Write(binary.LittleEndian.AppendUint32(nil, a.id)) }
func (a *adapter) String() string        { return a.name }
func (a *adapter) DiffWRT(int) []bool    { return a.wrt }

func (a *adapter) Type() hm.Type {
	return hm.NewFnType(append(a.types[:len(a.types):len(a.types)], typeOf(a.shape))...)
}

func (a *adapter) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return a.shape.Clone(), nil
}

func (a *adapter) Do(in ...gorgonia.Value) (gorgonia.Value, error) { return a.do(in) }

func (a *adapter) SymDiff(_ gorgonia.Nodes, out, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	return a.diff(out, grad)
}
