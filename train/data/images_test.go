package data

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"math"
	"os"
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
		"deep 3":     1, "deep 1": 1, // of 16 bits, Keras keeps the high 8
		"jpeg 3": 4, "jpeg 1": 4, // TensorFlow uses libjpeg's fast, approximate inverse DCT
		"webp 3": 2, "webp 4": 2, "webp 1": 2, // libwebp rounds the chroma it interpolates, and then doubles it
	} {
		want := golden["x "+key]
		source := open(t, filepath.Join(dir, strings.Fields(key)[0])).Train
		s, err := Match(source, []Field{{Name: "image", Shape: want.Shape[1:]}})
		check(t, err)
		x, y, err := readAll(s)
		check(t, err)
		labels := golden["y "+key].Float32()
		if !slices.Equal(y[0], labels) {
			t.Fatalf("%s: labels %v, want %v", key, y[0], labels)
		}
		worst := largestDifference(want.Float32(), x[0])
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
		"phone/a/a.png": one, "phone/a/b.HEIC": "", "bare/a/photo": "\x00\x00\x00\x18ftypavif", "bare/a/a.png": one,
		"unnamed/a/photo": two, "unnamed/a/b.jpg_large": three, "unnamed/a/LICENSE": "none",
		"lone/images/a/a.png": one, "lone/images/b/a.png": two,
		"named/train_images/a.png": one, "named/val2017/a.png": two,
		"three/train/a/a.png": one, "three/val/a/a.png": two, "three/test/a/a.png": three,
		"huge/a.gif": "GIF89a\xff\xff\xff\xff\x00\x00\x00", "nothing/a/readme": "",
	})
	for _, test := range []struct {
		path    string
		options Options
		want    string
	}{
		{"pets", Options{}, "[cat dog] [x (1, 1, 1)] [[1 2]] [[0 1]] | [x (1, 1, 1)] [[3]] [[1]]"},
		{
			"pets/train", Options{TestPath: "pets/val"},
			"[cat dog] [x (1, 1, 1)] [[1 2]] [[0 1]] | [x (1, 1, 1)] [[3]] [[1]]",
		},
		{"pets/train", Options{TestPath: "vehicles"}, `error: class "bus" is not among those of the training data`},
		{"vehicles", Options{}, "[bus train] [x (1, 1, 1)] [[1 2]] [[0 1]] | none"},
		{"flat", Options{}, "[] [x (1, 1, 1)] [[1]] [] | [x (1, 1, 1)] [[2]] []"},
		{"flat/test/a.png", Options{ImageShape: []int{0, 2, 3}}, "[] [x (1, 2, 3)] [[2 2 2 2 2 2]] [] | none"},
		{"flat", Options{ImageShape: []int{1, 1, 2}}, "error: 1, 3 or 4 channels"},
		{"damaged", Options{}, "error: b.png: damaged image"},
		{"phone", Options{}, "error: b.HEIC: its format cannot be decoded; convert it to PNG"},
		{"bare", Options{}, "error: photo: not a readable image: its format cannot be decoded"},
		{"unnamed", Options{}, "[a] [x (1, 1, 1)] [[3 2]] [[0 0]] | none"},
		{"lone", Options{}, "[a b] [x (1, 1, 1)] [[1 2]] [[0 1]] | none"},
		{"named", Options{}, "[] [x (1, 1, 1)] [[1]] [] | [x (1, 1, 1)] [[2]] []"},
		{"three", Options{}, "[a] [x (1, 1, 1)] [[1]] [[0]] | [x (1, 1, 1)] [[3]] [[0]] | [x (1, 1, 1)] [[2]] [[0]]"},
		{"pets", Options{Label: "kind"}, `error: "kind" is no such folder`},
		{"huge", Options{}, "error: got 65535 by 65535"},
		{"nothing", Options{}, "error: no data here"},
	} {
		expect(t, showSet(t, test.path, test.options), test.want)
	}

	set := open(t, "pets")
	doubled := Scaled(Subset(set.Train, []int{1}), 2)
	expect(t, show(Match(doubled, []Field{{Name: "in", Shape: []int{2, 1}}})), "[in (2, 1)] [[4 4]] [[1]]")
	rgb, err := Normalized(resize(set.Train, Field{Shape: []int{1, 1, 3}}), []float32{1, 2, 3}, []float32{0})
	check(t, err)
	if _, err := Match(rgb, []Field{{Name: "in", Shape: []int{2, 2, 1}}}); err == nil {
		t.Error("grey images took the scales of three channels")
	}
	if len(set.Notes) != 1 || !strings.Contains(set.Notes[0], "left out 1 images") {
		t.Errorf("notes %q, want one about the loose image", set.Notes)
	}
}

func largestDifference(a, b []float32) (worst float64) {
	for i, v := range a {
		worst = max(worst, math.Abs(float64(v-b[i])))
	}
	return worst
}

func TestFormatsMatchPillow(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/make_formats.py", dir)
	golden, err := npy.ReadFile(filepath.Join(dir, "pillow.npz"))
	check(t, err)
	tolerances := map[string]float64{
		"exact": 0,
		"deep":  1e-4, // float32 against float64
		"jpeg":  3,    // libjpeg rounds after each step, and its DCT is another
		"masks": 0,
	}
	worst := map[string]float64{}
	for name, want := range golden {
		kind, _, _ := strings.Cut(name, "/")
		s := open(t, filepath.Join(dir, name)).Train
		if kind == "masks" {
			s, err = MatchTargets(s, []Field{{Shape: []int{want.Shape[1], want.Shape[2], 5}}})
		} else {
			s, err = Match(s, []Field{{Shape: []int{0, 0, want.Shape[2]}}})
		}
		check(t, err)
		x, y, err := readAll(s)
		check(t, err)
		inputs, _ := s.Fields()
		if kind == "masks" {
			x = y
		} else if !slices.Equal(inputs[0].Shape, want.Shape) {
			t.Fatalf("%s: shape %v, want %v", name, inputs[0].Shape, want.Shape)
		}
		d := largestDifference(want.Float32(), x[0])
		worst[kind] = max(worst[kind], d)
		if d > tolerances[kind] {
			t.Errorf("%s: differs by %g", name, d)
		}
	}
	t.Logf("%d cases differ by up to %v", len(golden), worst)
	if len(worst) != len(tolerances) {
		t.Error("a kind of file is missing")
	}
	for name, want := range map[string]string{
		"pages.tif":     "it has several pages",
		"float.tif":     "save it as PNG or as an array",
		"jpeg.tif":      "without JPEG compression",
		"planar.tif":    "separate planes",
		"colour":        "the mask has the colour",
		"soft":          "soft edges",
		"transparent":   "partly transparent",
		"jpeg-classes":  "lossy compression",
		"jpeg-greys":    "lossy compression",
		"repainted":     "another palette",
		"inverted":      "either black or white may be class 0",
		"on-their-side": "lies on its side",
	} {
		expect(t, showSet(t, filepath.Join(dir, "refused", name), Options{}), "error: "+want)
	}
}

func TestNetpbm(t *testing.T) {
	for content, want := range map[string]string{
		"P1\n# a comment\n3 1\n01 0":           "[x (1, 3, 1)] [[255 0 255]] []",
		"P2 2 1 15#c\n 5\t15\n":                "[x (1, 2, 1)] [[85 255]] []",
		"P3\r\n1 1\r\n255\r\n1 2 3":            "[x (1, 1, 3)] [[1 2 3]] []",
		"P5 2 1 255\n\n#":                      "[x (1, 2, 1)] [[10 35]] []",
		"P6 1 1 510\n\x00\x01\x00\x02\x01\xfe": "[x (1, 1, 3)] [[0.5 1 255]] []",
		"P5 2 1 255\n1":                        "error: damaged image: unexpected EOF",
		"P5 1 1 7\n\x08":                       "error: want values from 0 to 7, got 8",
		"P2 1 1 7\n-1":                         "error: want a number from 0 to 7",
		"P5 1 1 0\n\x00":                       "error: its largest value is 0",
		"P5 99999 99999 255\n":                 "error: got 99999 by 99999",
	} {
		inFolder(t, map[string]string{"a.pnm": content})
		expect(t, strings.TrimSuffix(strings.TrimPrefix(showSet(t, "a.pnm", Options{}), "[] "), " | none"), want)
	}
}

func FuzzImageHeader(f *testing.F) {
	f.Add("P2 2 1 15\n5 15\n")
	f.Add("II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00\x08\x00\x00\x00")
	f.Add("\xff\xd8\xff\xe1\x00\x10Exif\x00\x00MM\x00*\x00\x00\x00\x08")
	f.Fuzz(func(t *testing.T, content string) {
		defer oracle.Frugal(t)()
		r := io.NewSectionReader(strings.NewReader(content), 0, int64(len(content)))
		for _, format := range []string{"tiff", "jpeg", "png", "webp"} {
			readOrientation(r, format)
		}
		if file, err := readImageHeader(r); err == nil && file.format == "netpbm" && file.width*file.height < 1<<16 {
			if p, err := file.picture(); err == nil && p.Bounds().Size() != image.Pt(file.width, file.height) {
				t.Errorf("%v pixels, want %d by %d", p.Bounds().Size(), file.width, file.height)
			}
		}
	})
}

func TestLinks(t *testing.T) {
	inFolder(t, map[string]string{
		"set/a/1.png": greyPNG(t, 1),
		"more/2.png":  greyPNG(t, 2),
		"b/3.png":     greyPNG(t, 3),
		"4.png":       greyPNG(t, 4),
	})
	for link, target := range map[string]string{
		"set/a/more": "../../more", "set/a/again": "../../more", "set/b": "../b", "b/4.png": "../4.png",
		"set/self": ".", "set/a/up": "..", "more/back": "../set",
	} {
		if err := os.Symlink(filepath.FromSlash(target), link); err != nil {
			t.Skip(err)
		}
	}
	expect(t, showSet(t, "set", Options{}), "[a b] [x (1, 1, 1)] [[1 2 3 4]] [[0 0 1 1]] | none")
	check(t, os.Symlink("gone", "set/c"))
	expect(t, showSet(t, "set", Options{}), "error: a link is broken")
}

func TestImagesChannelsFirst(t *testing.T) {
	inFolder(t, map[string]string{"a.ppm": "P3 2 1 255 1 2 3 4 5 6"})
	plain := open(t, "a.ppm").Train
	first := []Field{{Name: "in", Shape: []int{3, 2, 0}, ChannelsFirst: true}}
	s, err := Match(plain, first)
	expect(t, show(s, err), "[in (3, 2, 2)] [[1 4 1 4 2 5 2 5 3 6 3 6]] []")
	const scaled = "[in (3, 2, 2)] [[1 4 1 4 20 50 20 50 300 600 300 600]] []"
	expect(t, show(Normalized(s, []float32{1, 10, 100}, []float32{0})), scaled)
	s, err = Normalized(plain, []float32{1, 10, 100}, []float32{0})
	check(t, err)
	expect(t, show(Match(s, first)), scaled)

	for _, shape := range [][]int{{4, 4, 3}, {4, 3, 4}} {
		_, err := Match(&table{inputs: []Field{{Shape: shape}}}, []Field{{Shape: []int{3, 4, 4}, ChannelsFirst: true}})
		got := show(nil, err)
		if strings.Contains(got, "last") || strings.Contains(got, "channels first") != (shape[2] == 3) {
			t.Errorf("%v: %s", shape, got)
		}
	}
}
