package data

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

func TestArrayNames(t *testing.T) {
	a, b, c, d := vector(1), vector(2), vector(3), vector(4)
	for name, test := range map[string]struct {
		arrays  arrays
		options Options
		want    string
	}{
		"splits": {
			arrays{"x_train": a, "y_train": b, "x_test": c, "y_test": d, "val_loss": a, "mean": a}, Options{},
			"[] [x ()] [[1]] [[2]] | [x ()] [[3]] [[4]]",
		},
		"three splits": {
			arrays{"x_train": a, "x_val": b, "x_test": c}, Options{},
			"[] [x ()] [[1]] [] | [x ()] [[3]] [] | [x ()] [[2]] []",
		},
		"validation": {
			arrays{"X_train": a, "Y_TRAIN": b, "valX": c, "valY": d}, Options{},
			"[] [X ()] [[1]] [[2]] | [X ()] [[3]] [[4]]",
		},
		"words": {
			arrays{"train_images": a, "train_labels": b, "test_images": c}, Options{},
			"[] [images ()] [[1]] [[2]] | [images ()] [[3]] []",
		},
		"whole": {
			arrays{"x": a, "y": b, "y_codes": c}, Options{},
			"[] [x ()] [[1]] [[2]] | none",
		},
		"test only": {arrays{"x_test": a, "classes": b}, Options{}, "[] none | [x ()] [[1]] []"},
		"numbered": {
			arrays{"x10": a, "x2": b, "y1": c, "y0": d}, Options{},
			"[] [x2 () x10 ()] [[2] [1]] [[4] [3]] | none",
		},
		"positional": {arrays{"arr_0": a, "arr_1": b}, Options{}, "[] [arr_0 ()] [[1]] [[2]] | none"},
		"by name": {
			arrays{"audio": a, "age": b, "y_word": c, "table": vector(1, 2)}, Options{Outputs: []string{"word", "age"}},
			"[] [audio ()] [[1]] [[3] [2]] | none",
		},
		"label": {
			arrays{"x": a, "y": b, "coarse": c}, Options{Label: "coarse"},
			"[] [x ()] [[1]] [[3]] | none",
		},
		"label with its split": {
			arrays{"x_train": a, "z_train": b, "x_test": c}, Options{Label: "z_train"},
			"[] [x ()] [[1]] [[2]] | [x ()] [[3]] []",
		},
		"labels": {
			arrays{"x": a, "y_b": b, "y_a": c}, Options{Label: "y_b,a"},
			"[] [x ()] [[1]] [[2] [3]] | none",
		},
		"label like an input": {
			arrays{"noisy_images": a, "clean_images": b}, Options{Label: "clean_images"},
			"[] [noisy_images ()] [[1]] [[2]] | none",
		},
		"output like an input": {
			arrays{"noisy_images": a, "clean_images": b}, Options{Outputs: []string{"clean_images"}},
			"[] [noisy_images ()] [[1]] [[2]] | none",
		},
		"input as label": {arrays{"x": a}, Options{Label: "x"}, "[] [x ()] [[1]] [[1]] | none"},
		"mistyped label": {
			arrays{"x": a, "y": b, "coarse": c}, Options{Label: "corase"},
			`error: no array "corase" for the labels among ["coarse" "x" "y"]`,
		},
		"label not tested": {
			arrays{"x_train": a, "z_train": b, "x_test": c, "y_test": d}, Options{Label: "z"},
			`error: no array "z"`,
		},
		"input and output of one name": {
			arrays{"x_audio": a, "y_audio": b}, Options{Outputs: []string{"audio"}},
			"[] [x_audio ()] [[1]] [[2]] | none",
		},
		"output named as the input": {
			arrays{"features": a, "labels": b}, Options{Outputs: []string{"features"}},
			"[] [features ()] [[1]] [[2]] | none",
		},
		"numbered unevenly": {
			arrays{"x_0": a, "x1": b, "y_00": c, "y1": d}, Options{},
			"[] [x_0 () x1 ()] [[1] [2]] [[3] [4]] | none",
		},
		"numbered twice": {
			arrays{"x": a, "y_1": b, "y1": c}, Options{},
			`error: cannot tell the order of ["y1" "y_1"]`,
		},
		"weights": {
			arrays{"audio": a, "y": b, "sample_weight": c, "w": d}, Options{},
			"[] [audio ()] [[1]] [[2]] weights [3] | none",
		},
		"weights of splits": {
			arrays{"x_train": a, "w_train": b, "x_test": c, "test_sample_weights": d}, Options{},
			"[] [x ()] [[1]] [] weights [2] | [x ()] [[3]] [] weights [4]",
		},
		"weights of no split": {
			arrays{"x_train": a, "sample_weight": b, "x_test": c}, Options{},
			"[] [x ()] [[1]] [] weights [2] | [x ()] [[3]] []",
		},
		"weights of classes": {
			arrays{"x": a, "weights": vector(1, 2)}, Options{},
			"[] [x ()] [[1]] [] | none",
		},
		"too many weights": {
			arrays{"x": a, "sample_weight": vector(1, 2)}, Options{},
			"error: want a weight for each of 1 samples, got 2",
		},
		"negative weight": {
			arrays{"x": a, "sample_weight": vector(-1)}, Options{},
			`error: array "sample_weight": sample 0 has the weight -1`,
		},
		"weights of pixels": {
			arrays{"x": a, "sample_weight": {Shape: []int{1, 2}, Data: []float32{1, 2}}}, Options{},
			"error: want one weight for each sample, got 2",
		},
		"weights of outputs": {
			arrays{"x": a, "sample_weight_a": b, "sample_weight_b": c}, Options{},
			"error: want one weight for each sample, got the arrays",
		},
		"image shape": {arrays{"x": a}, Options{ImageShape: []int{2, 2}}, "error: needs image files"},
		"no names":    {arrays{"arr_0": a, "arr_1": b, "arr_2": c}, Options{}, "error: have no names"},
		"no arrays":   {arrays{}, Options{}, "error: holds no arrays"},
		"no inputs":   {arrays{"y_train": a}, Options{}, `error: got only ["y_train"]`},
		"lengths": {
			arrays{"x": a, "y": vector(1, 2)}, Options{},
			`error: "x" has 1 samples, but d.npz: array "y" has 2`,
		},
		"empty": {arrays{"x": vector()}, Options{}, "error: is empty"},
		"NaN": {
			arrays{"x_train": vector(0, float32(math.NaN()))}, Options{},
			`error: array "x_train": row 1 holds NaN`,
		},
		"overflow": {
			arrays{"x": a, "y": {Shape: []int{1}, Data: []float64{1e39}}}, Options{},
			`error: array "y": row 0 holds +Inf`,
		},
		"window": {arrays{"x": a}, Options{Window: 2}, "error: needs a CSV file"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"d.npz": npzFile(t, test.arrays)})
			expect(t, showSet(t, "d.npz", test.options), test.want)
		})
	}
}

func gzipped(t testing.TB, content string) string {
	t.Helper()
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, err := w.Write([]byte(content))
	check(t, err)
	check(t, w.Close())
	return file.String()
}

const (
	idxImages = "\x00\x00\x08\x03\x00\x00\x00\x02\x00\x00\x00\x01\x00\x00\x00\x02\x01\x02\x03\xff"
	idxLabels = "\x00\x00\x0b\x01\x00\x00\x00\x02\x01\x00\xff\xff"
)

func TestFilesOfOneArray(t *testing.T) {
	inFolder(t, map[string]string{
		"mnist/train-images-idx3-ubyte.gz": gzipped(t, idxImages),
		"mnist/train-labels-idx1-ubyte.gz": gzipped(t, idxLabels),
		"mnist/t10k-images.idx3-ubyte":     idxImages,
		"mnist/t10k-images.idx3-ubyte.gz":  "passed over",
		"mnist/t10k-labels.idx1-ubyte":     idxLabels,
		"npy/X_train.npy":                  npyFile(t, vector(1, 2)),
		"npy/y_train.npy":                  npyFile(t, vector(3, 4)),
		"npy/x_test.npy":                   npyFile(t, vector(5)),
		"npy/y_test.npy":                   npyFile(t, vector(6)),
		"npy/names.npy":                    "unreadable, but not needed",
		"weighed/x_train.npy":              npyFile(t, vector(1, 2)),
		"weighed/w_train.npy":              npyFile(t, vector(3, 4)),
		"other.npy":                        npyFile(t, vector(7, 8)),
		"short.idx":                        idxImages[:19],
		"short.gz":                         gzipped(t, idxImages[:19]),
		"long.gz":                          gzipped(t, idxImages+"x"),
		"bomb.gz":                          gzipped(t, "\x00\x00\x08\x01\x7f\xff\xff\xff"),
		"model.h5":                         "\x89HDF",
	})
	const idx = " (1, 2)] [[1 2 3 255]] [[256 -1]]"
	run := func(t *testing.T) {
		for _, test := range []struct {
			path    string
			options Options
			want    string
		}{
			{"mnist", Options{}, "[] [images" + idx + " | [images" + idx},
			{"mnist/train-images-idx3-ubyte.gz", Options{}, "[] [x" + idx + " | none"},
			{"npy", Options{}, "[] [X ()] [[1 2]] [[3 4]] | [x ()] [[5]] [[6]]"},
			{"npy/X_train.npy", Options{}, "[] [x ()] [[1 2]] [[3 4]] | none"},
			{"other.npy", Options{}, "[] [x ()] [[7 8]] [] | none"},
			{
				"other.npy", Options{Label: "npy/y_train.npy", TestPath: "npy/x_test.npy"},
				"[] [x ()] [[7 8]] [[3 4]] | [x ()] [[5]] [[6]]",
			},
			{"other.npy", Options{Label: "npy/y_train.npy,npy/X_train.npy"}, "[] [x ()] [[7 8]] [[3 4] [1 2]] | none"},
			{"npy", Options{Label: "z"}, `error: no array "z" for the labels among ["X_train" "y_train"]`},
			{"weighed", Options{}, "[] [x ()] [[1 2]] [] weights [3 4] | none"},
			{"weighed/x_train.npy", Options{}, "[] [x ()] [[1 2]] [] weights [3 4] | none"},
			{"short.idx", Options{}, "error: needs 4 bytes, got 3"},
			{"short.gz", Options{}, "error: needs 4 bytes, got 3"},
			{"long.gz", Options{}, "error: needs 4 bytes, got 5"},
			{"bomb.gz", Options{}, "error: expand past the limit"},
			{"model.h5", Options{}, "error: model.h5: unknown format"},
		} {
			expect(t, showSet(t, filepath.FromSlash(test.path), test.options), test.want)
		}
	}
	t.Run("in memory", run)
	onDisk(t)
	t.Run("on disk", run)
}

func TestFortranOrder(t *testing.T) {
	// Element (i, j, k) of the 5×2×3 array is 6i + 3j + k, and i changes fastest.
	var stored []uint8
	for at := range uint8(30) {
		stored = append(stored, 6*(at%5)+3*(at/5%2)+at/10)
	}
	file := strings.Replace(npyFile(t, npy.Array{Shape: []int{5, 2, 3}, Data: stored}), "False,", "True, ", 1)
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	member, err := archive.Create("x.npy")
	check(t, err)
	_, err = io.WriteString(member, file)
	check(t, errors.Join(err, archive.Close()))
	inFolder(t, map[string]string{"x.npy": file, "x.npz": packed.String()})
	run := func(t *testing.T) {
		for _, path := range []string{"x.npy", "x.npz"} {
			expect(t, showSet(t, path, Options{}), fmt.Sprintf("[] [x (2, 3)] [%v] [] | none",
				slices.Sorted(slices.Values(stored))))
		}
	}
	t.Run("in memory", run)
	onDisk(t)
	t.Run("on disk, by rows", run)
	maxLoaded = 12
	t.Run("on disk, by pairs of rows", run)
}

func TestDamagedArchive(t *testing.T) {
	const elements = "abcdef"
	whole := npyFile(t, npy.Array{Shape: []int{3000, 6}, Data: bytes.Repeat([]byte(elements), 3000)})
	run := func(t *testing.T) {
		for _, file := range []string{whole, strings.Replace(whole, "False,", "True, ", 1)} {
			var packed bytes.Buffer
			archive := zip.NewWriter(&packed)
			member, err := archive.CreateHeader(&zip.FileHeader{Name: "x.npy", Method: zip.Store})
			check(t, err)
			_, err = io.WriteString(member, file)
			check(t, errors.Join(err, archive.Close()))
			inFolder(t, map[string]string{"d.npz": strings.Replace(packed.String(), elements, "abcdeg", 1)})
			expect(t, show(Subset(open(t, "d.npz").Train, []int{0}), nil), `error: d.npz: array "x": the file is damaged`)
		}
	}
	t.Run("in memory", run)
	onDisk(t)
	t.Run("on disk", run)
}

func FuzzIDX(f *testing.F) {
	f.Add([]byte(idxImages))
	f.Add([]byte(gzipped(f, idxLabels)))
	f.Fuzz(func(t *testing.T, file []byte) {
		defer oracle.Frugal(t)()
		s, err := openIDX(bytes.NewReader(file), int64(len(file)), bytes.HasPrefix(file, []byte(gzipMagic)))
		if err != nil {
			return
		}
		if raw, err := s.Bytes(); err == nil && len(raw) != (Field{Shape: s.Shape}).Size()*s.Type.Size {
			t.Errorf("%d bytes for %v", len(raw), s.Header)
		}
	})
}

func TestConcurrentReads(t *testing.T) {
	path := oracle.Root("testdata", "fashion.npz")
	whole, err := npy.ReadFile(path)
	check(t, err)
	want := [][]float32{whole["x_test"].Float32(), whole["y_test"].Float32()}
	run := func(t *testing.T) {
		set := open(t, path)
		var group sync.WaitGroup
		for range 4 {
			group.Go(func() {
				if x, y, err := readAll(set.Test); err != nil || !reflect.DeepEqual(slices.Concat(x, y), want) {
					t.Errorf("read other values, with error %v", err)
				}
			})
		}
		group.Wait()
	}
	t.Run("in memory", run)
	onDisk(t)
	t.Run("on disk", run)
}

func BenchmarkFirstRead(b *testing.B) {
	path := oracle.Corpus(b, "data/cifar10.npz")
	for b.Loop() {
		set, err := Open(path)
		check(b, err)
		_, _, err = readAll(Subset(set.Train, []int{0}))
		check(b, err)
		check(b, set.Close())
	}
}
