package hdf5

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// list describes every item below g as testdata/files.py does.
func list(found map[string]string, g *Group, path string) (err error) {
	found[path+"/"] = "group"
	for separator, arrays := range map[string]map[string]*Array{"@": g.Attrs, "/": g.Datasets} {
		for name, a := range arrays {
			var data []byte
			if a.typ.isString() {
				var text []string
				text, err = a.Strings()
				for _, s := range text {
					data = append(data, s+"\x00"...)
				}
			} else {
				var values []float32
				values, err = a.Float32s()
				data = pack(values)
			}
			if err != nil {
				return err
			}
			found[path+separator+name] = fmt.Sprint(a.Shape, crc32.ChecksumIEEE(data))
		}
	}
	for name, child := range g.Groups {
		if err := list(found, child, path+"/"+name); err != nil {
			return err
		}
	}
	return nil
}

func parseAll(data []byte) (map[string]string, error) {
	root, err := Parse(data)
	if err != nil {
		return nil, err
	}
	found := map[string]string{}
	return found, list(found, root, "")
}

// agree checks that we and h5py see the same in each file.
func agree(t *testing.T, paths ...string) {
	t.Helper()
	var want []map[string]string
	out := oracle.Python(t, oracle.Runtimes, "testdata/files.py", append([]string{"list"}, paths...)...)
	if err := json.Unmarshal(out, &want); err != nil || len(want) == 0 {
		t.Fatalf("h5py listed %d files: %v", len(want), err)
	}
	for i, path := range paths {
		got, err := parseAll(must(os.ReadFile(path)))
		if err != nil || len(got) != len(want[i]) {
			t.Errorf("%s: %d items, h5py has %d: %v", path, len(got), len(want[i]), err)
			continue
		}
		for name := range got {
			if got[name] != want[i][name] {
				t.Errorf("%s: %s is %q, h5py has %q", path, name, got[name], want[i][name])
			}
		}
	}
}

func save(t *testing.T, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file.h5")
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func encode(t testing.TB, root *Group) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, root); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestCorpus(t *testing.T) {
	corpus := oracle.Corpus(t, "")
	paths := must(filepath.Glob(filepath.Join(corpus, "*", "*.h5")))
	for _, path := range must(filepath.Glob(filepath.Join(corpus, "*", "*.keras"))) {
		archive := must(zip.NewReader(bytes.NewReader(must(os.ReadFile(path))), must(os.Stat(path)).Size()))
		paths = append(paths, save(t, must(fs.ReadFile(archive, "model.weights.h5"))))
	}
	agree(t, paths...)
}

func TestFilesFromH5py(t *testing.T) {
	dir := t.TempDir()
	oracle.Python(t, oracle.Runtimes, "testdata/files.py", "make", dir)
	agree(t, must(filepath.Glob(filepath.Join(dir, "*.h5")))...)

	for _, path := range must(filepath.Glob(filepath.Join(dir, "*.refused"))) {
		want := strings.TrimSuffix(filepath.Base(path), ".refused")
		if _, err := parseAll(must(os.ReadFile(path))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}

	random := rand.New(rand.NewPCG(1, 1))
	for _, name := range []string{"types.h5", "layouts.h5", "unicode.h5", "latest_layouts.h5"} {
		data, refused := must(os.ReadFile(filepath.Join(dir, name))), 0
		for range 500 {
			damaged := bytes.Clone(data)
			for range 10 {
				damaged[random.IntN(len(data))] = byte(random.Int())
			}
			if _, err := parseAll(damaged); err != nil {
				refused++
			}
		}
		if refused == 0 {
			t.Errorf("%s: no damage was noticed", name)
		}
	}
}

func sample(members int) *Group {
	root := new(Group)
	root.SetAttr("config", NewString(strings.Repeat("é", 20*members)))
	root.SetAttr("none", NewStrings(nil))
	root.SetAttr("number", NewNumbers(nil, []int64{-5}))
	root.SetDataset("a/卷积/kernel", NewNumbers([]int{2, 1}, []float32{0.5, -3}))
	root.SetDataset("a/empty", NewNumbers([]int{0, 3}, []int8{}))
	root.SetDataset("a/words", NewStrings([]string{"", "b"}))
	for i := range members {
		root.MakeGroup(fmt.Sprint("wide/", i)).SetAttr("name", NewString(fmt.Sprint(i)))
		root.SetDataset(fmt.Sprint("wide/d", i), NewNumbers([]int{1}, []int16{int16(-i)}))
	}
	return root
}

func TestWrite(t *testing.T) {
	root := sample(4200) // a B-tree of three levels, and a string of 168 kB
	data := encode(t, root)
	if !bytes.Equal(data, encode(t, root)) {
		t.Error("one tree gave two files")
	}
	want := map[string]string{}
	if err := list(want, root, ""); err != nil {
		t.Fatal(err)
	}
	for _, file := range [][]byte{data, encode(t, must(Parse(data)))} {
		if !maps.Equal(must(parseAll(file)), want) {
			t.Error("the tree changed in a round trip")
		}
	}
	agree(t, save(t, data), save(t, encode(t, new(Group))))
}

func TestKerasLoadsWhatWeWrite(t *testing.T) {
	original := oracle.Corpus(t, "mlperf-tiny/ad.h5")
	rewritten := save(t, encode(t, must(Parse(must(os.ReadFile(original))))))
	oracle.Python(t, oracle.Runtimes, "testdata/predict.py", original, rewritten)
}

func TestWriteRefuses(t *testing.T) {
	one := NewString("")
	for want, root := range map[string]*Group{
		"64 KiB":     {Attrs: map[string]*Array{"a": NewStrings(make([]string, 5000))}},
		"NUL":        {Attrs: map[string]*Array{"a": NewString("\x00")}},
		"shape [3]":  {Datasets: map[string]*Array{"a": NewNumbers([]int{3}, []int8{1})}},
		"valid name": {Datasets: map[string]*Array{"a/b": one}},
		"both":       {Datasets: map[string]*Array{"a": one}, Groups: map[string]*Group{"a": {}}},
	} {
		var file bytes.Buffer
		if err := Write(&file, root); err == nil || !strings.Contains(err.Error(), want) || file.Len() > 0 {
			t.Errorf("got %v and %d bytes, want an error about %q", err, file.Len(), want)
		}
	}
}

func TestTruncated(t *testing.T) {
	data := encode(t, sample(2))
	for n := len(Signature); n < len(data); n++ {
		if _, err := Parse(data[:n]); err == nil || !strings.Contains(err.Error(), "truncated") {
			t.Fatalf("%d bytes of %d: %v", n, len(data), err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(encode(f, sample(2)))
	f.Fuzz(func(t *testing.T, data []byte) {
		defer oracle.Frugal(t)()
		if root, err := Parse(data); (root == nil) == (err == nil) {
			t.Fatalf("got %v and %v", root, err)
		}
		_, _ = parseAll(data) // must not panic
	})
}
