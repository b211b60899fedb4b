package convert_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func randomModel(t *testing.T, target string) *integer.Model {
	rules, err := quantizers.NewTarget(quantizers.Config{Target: target})
	noError(t, err)
	return nettest.Network(1, rules, nettest.Options{Steps: 3})
}

func listing(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	noError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestExportsOpenAndMatchTheirVectors(t *testing.T) {
	m, dir := randomModel(t, "portable"), t.TempDir()
	codes, err := convert.RandomCodes(m, 3, 0)
	noError(t, err)
	for _, name := range []string{"m.TFLite", "m.npz", "m.onnx", "m.c"} {
		noError(t, convert.Export(m, filepath.Join(dir, name), convert.Options{TestVectors: codes}))
	}
	want := strings.Fields("m.TFLite m.TFLite.vectors.npz m.c m.h m.npz m.npz.vectors.npz m.onnx m.onnx.vectors.npz")
	got := listing(t, dir)
	if !slices.Equal(got, want) {
		t.Errorf("wrote %v, want %v", got, want)
	}
	for _, name := range []string{"m.TFLite", "m.npz"} {
		opened, err := convert.Open(filepath.Join(dir, name))
		noError(t, err)
		got, err := convert.RunCodes(opened.Frozen, codes)
		noError(t, err)
		vectors, err := npy.ReadFile(filepath.Join(dir, name+".vectors.npz"))
		noError(t, err)
		key := map[bool]string{false: "y_codes", true: "y0_codes"}[len(m.Outputs) > 1]
		if !slices.Equal(got.OutputCodes[0].Data().([]int8), vectors[key].Data.([]int8)) {
			t.Errorf("%s does not give its test vectors", name)
		}
	}
}

func TestRefusedExportsWriteNothing(t *testing.T) {
	for _, c := range []struct {
		target, name string
		options      convert.Options
		want         string
	}{
		{"portable", "m.pb", convert.Options{}, "want one of the extensions .tflite"},
		{"fixedpoint", "m.tflite", convert.Options{}, "needs the target portable or micro"},
		{"micro", "m.onnx", convert.Options{}, "the micro target exports to"},
		{"portable", "m.c", convert.Options{FloatIO: true}, "float inputs"},
		{"portable", "m.onnx", convert.Options{Scratch: 4096}, "scratch"},
		{"portable", "missing/m.c", convert.Options{}, "cannot write"},
	} {
		dir := t.TempDir()
		err := convert.Export(randomModel(t, c.target), filepath.Join(dir, c.name), c.options)
		if err == nil || !strings.Contains(err.Error(), c.want) || listing(t, dir) != nil {
			t.Errorf("%s as %s: got %v and the files %v, want %q and none",
				c.target, c.name, err, listing(t, dir), c.want)
		}
	}
}

func TestSourceStaysIfHeaderCannotBeWritten(t *testing.T) {
	dir := t.TempDir()
	source := filepath.Join(dir, "m.c")
	noError(t, os.WriteFile(source, []byte("old"), 0o600))
	noError(t, os.Mkdir(filepath.Join(dir, "m.h"), 0o700))
	if err := convert.Export(randomModel(t, "portable"), source); err == nil {
		t.Error("no error")
	}
	text, _ := os.ReadFile(source)
	if string(text) != "old" || len(listing(t, dir)) != 2 {
		t.Errorf("the source has %d bytes, and the folder holds %v", len(text), listing(t, dir))
	}
}

func TestWriteFilesFollowsLinks(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	noError(t, os.WriteFile(file, nil, 0o600))
	if err := os.Symlink(file, link); err != nil {
		t.Skip(err)
	}
	noError(t, convert.WriteFiles(convert.File{Path: link, Data: []byte("new")}))
	text, _ := os.ReadFile(file)
	if string(text) != "new" {
		t.Errorf("the linked file holds %q", text)
	}
}

func TestOpen(t *testing.T) {
	opened, err := convert.Open(oracle.Root("convert", "tflite", "testdata", "classifier_float32.tflite"))
	if err != nil || opened.Model == nil || opened.Frozen != nil {
		t.Errorf("a float file gave %+v, %v", opened, err)
	}
	paths := []string{
		"missing.tflite", "export_test.go", oracle.Root("testdata", "fashion.npz"), "tflite/testdata/hybrid.tflite",
	}
	for _, path := range paths {
		if _, err := convert.Open(path); err == nil || !strings.Contains(err.Error(), path) {
			t.Errorf("%s: want an error that names it, got %v", path, err)
		}
	}
}
