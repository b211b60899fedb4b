package data

import (
	"bytes"
	"image"
	"image/png"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

func TestImagesMatchKeras(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/make_images.py", dir)
	oracle.Python(t, oracle.TensorFlow, "testdata/read_images.py", dir)
	golden, err := npy.ReadFile(filepath.Join(dir, "keras.npz"))
	check(t, err)
	for key, tolerance := range map[string]float64{
		"lossless 3": 0, "lossless 4": 0, "colour 3": 0,
		"lossless 1": 1.001,          // libpng truncates grey levels, and we round
		"jpeg 3":     4, "jpeg 1": 4, // TensorFlow uses libjpeg's fast, approximate inverse DCT
		"webp 3": 2, "webp 4": 2, "webp 1": 2, // libwebp rounds the chroma it interpolates, and then doubles it
	} {
		want := golden["x "+key]
		s, err := Match(open(t, filepath.Join(dir, strings.Fields(key)[0])).Train, []Field{{Name: "image", Shape: want.Shape[1:]}})
		check(t, err)
		x, y, err := readAll(s)
		check(t, err)
		if labels := golden["y "+key].Float32(); !slices.Equal(y[0], labels) {
			t.Fatalf("%s: labels %v, want %v", key, y[0], labels)
		}
		var worst float64
		for i, v := range want.Float32() {
			worst = max(worst, math.Abs(float64(v-x[0][i])))
		}
		t.Logf("%s: differs by up to %g", key, worst)
		if worst > tolerance {
			t.Errorf("%s: want a difference of at most %g", key, tolerance)
		}
	}
}

func greyPNG(t *testing.T, level uint8) string {
	t.Helper()
	var file bytes.Buffer
	check(t, png.Encode(&file, &image.Gray{Pix: []uint8{level}, Stride: 1, Rect: image.Rect(0, 0, 1, 1)}))
	return file.String()
}

func TestImageFolders(t *testing.T) {
	one, two, three := greyPNG(t, 1), greyPNG(t, 2), greyPNG(t, 3)
	inFolder(t, map[string]string{
		"pets/train/cat/a.png": one, "pets/train/dog/a.png": two, "pets/val/dog/a.png": three,
		"pets/train/cat/._a.png": "fork", "pets/train/cat/Thumbs.db": "", "pets/train/.cache/a.png": one,
		"pets/train/__MACOSX/cat/a.png": "fork", "pets/train/loose.png": one, "pets/README": "",
		"vehicles/bus/a.png": one, "vehicles/train/a.png": two,
		"flat/train/a.png": one, "flat/test/a.png": two,
		"damaged/a/a.png": one, "damaged/a/b.png": one[:40],
		"huge/a.gif": "GIF89a\xff\xff\xff\xff\x00\x00\x00", "nothing/a/readme": "",
	})
	for _, test := range []struct {
		path    string
		options Options
		want    string
	}{
		{"pets", Options{}, "[cat dog] [x (1, 1, 1)] [[1 2]] [[0 1]] | [x (1, 1, 1)] [[3]] [[1]]"},
		{"pets/train", Options{TestPath: "pets/val"}, "[cat dog] [x (1, 1, 1)] [[1 2]] [[0 1]] | [x (1, 1, 1)] [[3]] [[1]]"},
		{"pets/train", Options{TestPath: "vehicles"}, `error: class "bus" is not among those of the training data`},
		{"vehicles", Options{}, "[bus train] [x (1, 1, 1)] [[1 2]] [[0 1]] | none"},
		{"flat", Options{}, "[] [x (1, 1, 1)] [[1]] [] | [x (1, 1, 1)] [[2]] []"},
		{"flat/test/a.png", Options{ImageShape: []int{0, 2, 3}}, "[] [x (1, 2, 3)] [[2 2 2 2 2 2]] [] | none"},
		{"flat", Options{ImageShape: []int{1, 1, 2}}, "error: 1, 3 or 4 channels"},
		{"damaged", Options{}, "error: b.png: damaged image"},
		{"huge", Options{}, "error: got 65535 by 65535"},
		{"nothing", Options{}, "error: no data here"},
	} {
		expect(t, showSet(t, test.path, test.options), test.want)
	}

	set := open(t, "pets")
	expect(t, show(Match(Scaled(Subset(set.Train, []int{1}), 2), []Field{{Name: "in", Shape: []int{2, 1}}})), "[in (2, 1)] [[4 4]] [[1]]")
	rgb, err := Normalized(resize(set.Train, Field{Shape: []int{1, 1, 3}}), []float32{1, 2, 3}, []float32{0})
	check(t, err)
	if _, err := Match(rgb, []Field{{Name: "in", Shape: []int{2, 2, 1}}}); err == nil {
		t.Error("grey images took the scales of three channels")
	}
	if len(set.Notes) != 1 || !strings.Contains(set.Notes[0], "left out 1 images") {
		t.Errorf("notes %q, want one about the loose image", set.Notes)
	}
}
