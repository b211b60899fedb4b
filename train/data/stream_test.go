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
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/data"
)

var samples = flag.Int("samples", 600, "samples in the smaller set of TestStreaming")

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

// stream opens a set and trains on it for an epoch. It returns the time, and the
// memory that is in use after the last step.
func stream(t *testing.T, path string) (took time.Duration, memory float64) {
	m := must(layers.Sequential(layers.Input(side, side, 1), &layers.Flatten{}, &layers.Dense{Units: 4}))
	start := time.Now()
	set := must(data.Open(path))
	measure := func(p *train.Progress) error {
		if p.Step == p.Steps && took == 0 {
			var stats runtime.MemStats
			took = time.Since(start)
			runtime.GC()
			runtime.GC() // which empties the pools
			runtime.ReadMemStats(&stats)
			memory = float64(stats.HeapAlloc)
		}
		return nil
	}
	o := train.Options{Epochs: 1, Callbacks: []train.Callback{measure}}
	must(train.Fit(t.Context(), must(layers.Quantize(m, quantizers.Config{})), set, o))
	must(0, set.Close())
	return took, memory
}

// Ten times the data takes ten times as long, and adds only an index or a path
// for each sample, whose own values would take 1,024 bytes or more.
func TestStreaming(t *testing.T) {
	if testing.Short() {
		t.Skip("it measures time and memory")
	}
	data.OnDisk(t)
	t.Chdir(t.TempDir())
	for name, write := range forms {
		small, large := "small-"+name, "large-"+name
		must(0, errors.Join(write(small, *samples), write(large, 10**samples)))
		// Linear is 10 and quadratic 100. A busy machine adds to a ratio, and a buffer
		// for reading ahead to the memory, so high figures are measured again.
		const mostRatio, mostBytes = 20, 128
		ratio, each := math.Inf(1), math.Inf(1)
		for try := 0; try < 5 && (ratio > mostRatio || each > mostBytes); try++ {
			a, before := stream(t, small)
			b, after := stream(t, large)
			ratio, each = min(ratio, float64(b)/float64(a)), min(each, (after-before)/float64(9**samples))
		}
		t.Logf("%s: %.1f times as long, and %.0f bytes for each sample", name, ratio, each)
		if ratio > mostRatio || each > mostBytes {
			t.Fail()
		}
	}
}
