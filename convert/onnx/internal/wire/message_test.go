package wire

import (
	"slices"
	"testing"
)

func TestRoundTrip(t *testing.T) {
	tensor := Message{}.AddInts(TensorDims, 3, -1).AddText(TensorName, "w\xff")
	graph := Message{}.Add(GraphInitializer, tensor)
	model := Message{}.Add(ModelGraph, graph)
	read := model.At(ModelGraph, GraphInitializer)
	dims, name := read.Ints(TensorDims), read.Text(TensorName)
	if !slices.Equal(dims, []int{3, -1}) || name != "w\ufffd" {
		t.Errorf("got %v and %q", dims, name)
	}
	got := model[:len(model)-1].At(ModelGraph)
	if got != nil {
		t.Errorf("a truncated graph is read as %v", got)
	}
}

func TestLastOccurrenceCounts(t *testing.T) {
	m := Message{}.AddInts(AttributeInt, 1, 2).AddText(AttributeName, "a", "b")
	i, name := m.Int(AttributeInt), m.Text(AttributeName)
	if i != 2 || name != "b" {
		t.Errorf("got %d and %q, want 2 and b", i, name)
	}
}
