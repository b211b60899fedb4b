package data_test

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/png"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var samples = flag.Int("samples", 600, "samples in the smaller of the sets that are streamed")

// A sample is 32 by 32 bytes, or as many cells of a CSV file.
const side = 32

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func pixels(n int) []byte {
	values := make([]byte, n*side*side)
	for i := range values {
		values[i] = byte(uint32(i*i) >> 9)
	}
	return values
}

func npyBytes(n int) []byte {
	var file bytes.Buffer
	must(0, npy.WriteArray(&file, npy.Array{Shape: []int{n, side, side}, Data: pixels(n)}))
	return file.Bytes()
}

// forms write a set of n samples at a path.
var forms = map[string]func(path string, n int) error{
	"plain.npy": func(path string, n int) error { return os.WriteFile(path, npyBytes(n), 0o600) },
	"fortran.npy": func(path string, n int) error {
		return os.WriteFile(path, bytes.Replace(npyBytes(n), []byte("False"), []byte("True "), 1), 0o600)
	},
	"compressed.npz": func(path string, n int) error {
		file := must(os.Create(path))
		archive := zip.NewWriter(file)
		must(must(archive.Create("x.npy")).Write(npyBytes(n)))
		return errors.Join(archive.Close(), file.Close())
	},
	"x.idx.gz": func(path string, n int) error {
		file := must(os.Create(path))
		w := must(gzip.NewWriterLevel(file, gzip.BestSpeed))
		header := must(binary.Append(nil, binary.BigEndian, []int32{0x803, int32(n), side, side}))
		must(w.Write(slices.Concat(header, pixels(n))))
		return errors.Join(w.Close(), file.Close())
	},
	"rows.csv": func(path string, n int) error {
		return os.WriteFile(path, []byte(strings.Repeat(strings.Repeat("7,", side*side-1)+"3\n", n)), 0o600)
	},
	"images": func(path string, n int) error {
		var file bytes.Buffer
		err := errors.Join(os.Mkdir(path, 0o700), png.Encode(&file, &image.Gray{
			Pix:    pixels(1),
			Stride: side,
			Rect:   image.Rect(0, 0, side, side),
		}))
		for i := 0; i < n && err == nil; i++ {
			err = os.WriteFile(filepath.Join(path, fmt.Sprint(i, ".png")), file.Bytes(), 0o600)
		}
		return err
	},
}

// stream opens a set and trains on it for an epoch. It calls atEnd after the last step.
func stream(t testing.TB, path string, atEnd func()) {
	m := must(layers.Sequential(layers.Input(side, side, 1), &layers.Flatten{}, &layers.Dense{Units: 4}))
	set := must(data.Open(path))
	watch := func(p *train.Progress) error {
		if p.Step == p.Steps {
			atEnd()
		}
		return nil
	}
	o := train.Options{Epochs: 1, Callbacks: []train.Callback{watch}}
	must(train.Fit(t.Context(), must(layers.Quantize(m, quantizers.Config{})), set, o))
	must(0, set.Close())
}

// memoryInUse returns the bytes on the heap after an epoch on the set at path.
func memoryInUse(t *testing.T, path string) float64 {
	var stats runtime.MemStats
	stream(t, path, func() {
		runtime.GC()
		runtime.GC() // which empties the pools
		runtime.ReadMemStats(&stats)
	})
	return float64(stats.HeapAlloc)
}

// More data adds only an index or a path for each sample, whose own values would take 1,024 bytes or more.
func TestStreaming(t *testing.T) {
	if testing.Short() {
		t.Skip("it measures memory")
	}
	data.OnDisk(t)
	t.Chdir(t.TempDir())
	for name, write := range forms {
		small, large := "small-"+name, "large-"+name
		must(0, errors.Join(write(small, *samples), write(large, 10**samples)))
		// A slow read adds a buffer for reading ahead, so a high figure is measured again.
		const mostBytes = 128
		each := math.Inf(1)
		for try := 0; try < 5 && each > mostBytes; try++ {
			before := memoryInUse(t, small)
			each = (memoryInUse(t, large) - before) / float64(9**samples)
		}
		if each > mostBytes {
			t.Errorf("%s: each sample takes %.0f bytes, want at most %d", name, each, mostBytes)
		}
	}
}

// The time for each sample should not grow with the size of the set.
func BenchmarkStreaming(b *testing.B) {
	data.OnDisk(b)
	for _, name := range slices.Sorted(maps.Keys(forms)) {
		for _, n := range []int{*samples, 10 * *samples} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				path := filepath.Join(b.TempDir(), name)
				must(0, forms[name](path, n))
				for b.Loop() {
					stream(b, path, func() {})
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*n), "ns/sample")
			})
		}
	}
}
