package data

import (
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

func BenchmarkFirstRead(b *testing.B) {
	path := oracle.Corpus(b, "data/cifar10.npz")
	for b.Loop() {
		set, err := Open(path)
		if err != nil {
			b.Fatal(err)
		}
		inputs, targets := set.Train.Fields()
		y := Buffers(targets, 2)
		if err := set.Train.Read([]int{0, 22999}, Buffers(inputs, 2), y); err != nil {
			b.Fatal(err)
		}
		b.Log(inputs, targets, y, set.Test.Len())
	}
}
