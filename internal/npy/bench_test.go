package npy_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/go-qat/qat/internal/npy"
)

func BenchmarkRead(b *testing.B) {
	const n = 1 << 22
	for _, data := range []any{make([]int8, n), make([]uint8, n), make([]int32, n), make([]float32, n)} {
		b.Run(fmt.Sprintf("%T", data)[2:], func(b *testing.B) {
			var file bytes.Buffer
			check(b, npy.Write(&file, map[string]npy.Array{"x": {Shape: []int{n}, Data: data}}))
			b.SetBytes(int64(file.Len()))
			b.ReportAllocs()
			for b.Loop() {
				_, err := npy.Read(bytes.NewReader(file.Bytes()), int64(file.Len()))
				check(b, err)
			}
		})
	}
}
