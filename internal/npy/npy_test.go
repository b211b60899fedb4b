package npy_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestReadsWhatNumPyWrites(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/arrays.py", "write", dir)
	for _, file := range []string{"stored.npz", "deflated.npz"} {
		arrays, err := npy.ReadFile(filepath.Join(dir, file))
		check(t, err)
		if len(arrays) != 50 {
			t.Fatalf("%s: %d arrays, want 50", file, len(arrays))
		}
		for name, a := range arrays {
			shape, want := []int{2, 3, 4}, make([]float32, 24)
			for i := range want {
				want[i] = map[byte]float32{
					'b': float32(i % 2), 'u': float32(i * 10), 'i': float32(i - 12), 'f': float32(i)/4 - 3,
				}[name[0]]
			}
			switch name {
			case "scalar":
				shape, want = nil, []float32{2.5}
			case "empty":
				shape, want = []int{0, 3}, nil
			}
			if !slices.Equal(a.Shape, shape) || !slices.Equal(a.Float32(), want) {
				t.Errorf("%s: %s = %v, want %v %v", file, name, a, shape, want)
			}
		}
		if _, ok := arrays["i2>F"].Data.([]int16); !ok {
			t.Errorf("%s: int16 read as %T", file, arrays["i2>F"].Data)
		}
	}
	_, err := npy.ReadFile(filepath.Join(dir, "object.npz"))
	if err == nil || !strings.Contains(err.Error(), "pickled") {
		t.Errorf("object array: %v", err)
	}
}

var written = map[string]npy.Array{
	"codes":  {Shape: []int{2, 1, 2}, Data: []int8{-128, 0, 1, 127}},
	"a/b":    {Shape: []int{1}, Data: []int64{1<<53 + 1}},
	"mask":   {Shape: []int{2}, Data: []bool{true, false}},
	"scalar": {Data: []float32{0.5}},
}

func TestNumPyReadsWhatWeWrite(t *testing.T) {
	var file bytes.Buffer
	check(t, npy.Write(&file, written))
	path := filepath.Join(t.TempDir(), "a.npz")
	check(t, os.WriteFile(path, file.Bytes(), 0o600))
	var got map[string]string
	check(t, json.Unmarshal(oracle.Python(t, oracle.Runtimes, "testdata/arrays.py", "read", path), &got))
	want := map[string]string{
		"codes":  "int8 [[[-128, 0]], [[1, 127]]]",
		"a/b":    "int64 [9007199254740993]",
		"mask":   "bool [True, False]",
		"scalar": "float32 0.5",
	}
	if !maps.Equal(got, want) {
		t.Errorf("NumPy read %v, want %v", got, want)
	}
}

func TestRoundTripIsDeterministic(t *testing.T) {
	var first, second bytes.Buffer
	check(t, npy.Write(&first, written))
	arrays, err := npy.Read(bytes.NewReader(first.Bytes()), int64(first.Len()))
	check(t, err)
	check(t, npy.Write(&second, arrays))
	if !reflect.DeepEqual(arrays, written) || !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Errorf("read back %v, want %v and the same bytes", arrays, written)
	}
	if npy.Write(&first, map[string]npy.Array{"x": {Shape: []int{3}, Data: []int8{1}}}) == nil {
		t.Error("wrote one element as shape (3,)")
	}
}

func file(descr, shape string, size int) []byte {
	return withHeader("{'descr': '"+descr+"', 'fortran_order': False, 'shape': "+shape+", }\n", size)
}

func withHeader(text string, size int) []byte {
	header := binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(text)))
	return append(append(header, text...), make([]byte, size)...)
}

// NumPy evaluates the header, so it takes any spelling of the dictionary.
func TestOtherWritersHeaders(t *testing.T) {
	for _, text := range []string{
		"{'descr': '<i2', 'fortran_order': False, 'shape': (2L, 3L), }\n",
		"{'descr': '<i2', 'fortran_order': False, 'shape': (2, 3)}\n",
		`{"shape":(2,3,),"fortran_order":True,"descr":"<i2"}`,
	} {
		b := withHeader(text, 12)
		arrays, err := npy.Read(bytes.NewReader(b), int64(len(b)))
		if err != nil || npy.FormatShape(arrays[""].Shape) != "(2, 3)" {
			t.Errorf("%s: got %v, %v", text, arrays, err)
		}
	}
}

func TestRefuses(t *testing.T) {
	var bomb, sound bytes.Buffer
	archive := zip.NewWriter(&bomb)
	_, err := archive.CreateRaw(&zip.FileHeader{Name: "x.npy", Method: zip.Deflate, UncompressedSize64: 1 << 30})
	check(t, err)
	check(t, archive.Close())
	check(t, npy.Write(&sound, map[string]npy.Array{"x": {Shape: []int{4}, Data: []byte("abcd")}}))

	for _, c := range []struct {
		want string
		file []byte
	}{
		{"not a NumPy array", nil},
		{"not a NumPy array", []byte("\x93NUMPY\x02\x00\xff\xff\xff\xff{}")},
		{"not a NumPy array", []byte("\x93NUMPY\x01\x00\x04\x00{  }")},
		{"impossible shape", file("<f4", "(4294967296, 4294967296)", 0)},
		{"impossible shape", file("<f4", "(0, 4294967296, 4294967296)", 0)},
		{"impossible shape", file("<f4", "(-1,)", 0)},
		{"needs 4000000000 bytes, got 8", file("<f4", "(1000000000,)", 8)},
		{`got type "<c8"`, file("<c8", "(1,)", 8)},
		{"expand past the limit", bomb.Bytes()},
		{"cut short", sound.Bytes()[:100]},
		{"checksum", bytes.Replace(sound.Bytes(), []byte("abcd"), []byte("abce"), 1)},
	} {
		_, err := npy.Read(bytes.NewReader(c.file), int64(len(c.file)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q: got %v, want %q", c.file, err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	var archive bytes.Buffer
	check(f, npy.Write(&archive, written))
	f.Add(archive.Bytes())
	f.Add(file(">f2", "(2, 3)", 12))
	f.Fuzz(func(t *testing.T, b []byte) {
		defer oracle.Frugal(t)()
		arrays, _ := npy.Read(bytes.NewReader(b), int64(len(b)))
		if err := npy.Write(new(bytes.Buffer), arrays); err != nil {
			t.Errorf("read arrays that cannot be written: %v", err)
		}
	})
}
