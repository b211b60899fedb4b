package npz

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func networks(n int) (models []*integer.Model) {
	for _, target := range quantizers.Targets() {
		for seed := range n {
			wide := target.MaxActivationBits() == 16 && seed%4 == 1
			o := nettest.Options{Softmax: wide || seed%3 == 0, Wide: wide}
			m := nettest.Network(seed, target, o)
			models = append(models, m)
			if seed < 4 {
				models = append(models, nettest.Sequence(len(models)*4+seed, target, o))
			}
		}
	}
	portable := quantizers.Targets()[0]
	models = append(models, nettest.Tangled(portable))
	for seed := 4; seed < 25; seed += 5 { // those that end in a cell
		models = append(models, nettest.Streaming(seed, portable, nettest.Options{}))
	}
	return append(models, nettest.Sound(0, 2, 4, 6, 16, 64, 30, 256, 20),
		nettest.Sound(1, 128, 8, 400, 32, 22, 12, 16, 72))
}

func load(file []byte) (*integer.Model, error) { return read(bytes.NewReader(file), int64(len(file))) }

func save(t testing.TB, m *integer.Model) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, m); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func unpack(file []byte) map[string]npy.Array {
	return must(npy.Read(bytes.NewReader(file), int64(len(file))))
}

func repack(t *testing.T, arrays map[string]npy.Array) (*integer.Model, error) {
	t.Helper()
	var file bytes.Buffer
	if err := npy.Write(&file, arrays); err != nil {
		t.Fatal(err)
	}
	return load(file.Bytes())
}

func list[T any](values ...T) npy.Array { return npy.Array{Shape: []int{len(values)}, Data: values} }

func TestRoundTrip(t *testing.T) {
	for _, m := range networks(30) {
		m.Inputs[0].Name = "卷积 \"/<\x00"
		file := save(t, m)
		got, err := load(file)
		if err != nil || !reflect.DeepEqual(got, m) || !bytes.Equal(save(t, got), file) {
			t.Errorf("%s %s changed in a round trip: %v", m.Target, m.Name, err)
		}
	}
}

func TestNumPyGivesTheEnginesIntegers(t *testing.T) {
	var cases []nettest.Case
	for _, m := range networks(30) {
		samples := 3
		if len(m.States) > 0 {
			samples = 30 // to get past its delay
		}
		cases = append(cases, nettest.NewCase(t, m, samples, Write))
	}
	nettest.Agree(t, "testdata/interpret.py", cases)
}

func TestRealModels(t *testing.T) {
	var cases []nettest.Case
	for _, name := range []string{"ad", "kws", "resnet8", "sww", "vww"} {
		m := must(tflite.Read(must(os.ReadFile(oracle.Corpus(t, "mlperf-tiny/"+name+"_int8.tflite")))))
		c := nettest.NewCase(t, m, 2, Write)
		if got, err := load(c.File); err != nil || !reflect.DeepEqual(got, m) {
			t.Errorf("%s changed in a round trip: %v", name, err)
		}
		cases = append(cases, c)
	}
	nettest.Agree(t, "testdata/interpret.py", cases)
}

func TestSharedTablesAreStoredOnce(t *testing.T) {
	m := must(tflite.Read(must(os.ReadFile(oracle.Corpus(t, "tflite/mnist_lstm.tflite")))))
	c := nettest.NewCase(t, m, 2, Write)
	if got, err := load(c.File); err != nil || !reflect.DeepEqual(got, m) || len(c.File) > 2<<20 {
		t.Errorf("it takes %d bytes, or changed in a round trip: %v", len(c.File), err)
	}
	nettest.Agree(t, "testdata/interpret.py", []nettest.Case{c})

	arrays, copies := map[string]npy.Array{"a": list(make([]int8, 1<<20)...)}, map[string]string{}
	for i := range 1 + maxCopiedBytes>>20 {
		copies[arrayPrefix(i)] = "a"
	}
	if err := restoreCopies(arrays, copies); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("got %v, want the copies refused", err)
	}
}

func TestEveryOpHasAName(t *testing.T) {
	defined := -1 // Emulated holds code, which no file can
	for _, path := range must(filepath.Glob(oracle.Root("integer", "*.go"))) {
		defined += bytes.Count(must(os.ReadFile(path)), []byte(") shape("))
	}
	if defined != len(ops) {
		t.Errorf("package integer defines %d ops, and the format names %d", defined, len(ops))
	}
}

// The names come from Go's, so this also catches a change of format by renaming.
func TestEveryFieldIsDocumented(t *testing.T) {
	page := string(must(os.ReadFile(oracle.Root("docs", "npz.md"))))
	for name, create := range ops {
		words := []string{name}
		for _, f := range fields("", reflect.TypeOf(create()).Elem()) {
			words = append(words, f.name)
			for _, column := range f.columns() {
				words = append(words, column.name)
			}
		}
		for _, word := range strings.Split(strings.Join(words, "."), ".") {
			if !regexp.MustCompile("[`.]" + word + "[`.]").MatchString(page) {
				t.Errorf("%s: %q is not in the manual", name, word)
			}
		}
	}
}

func TestDataSetIsNamed(t *testing.T) {
	_, err := Read(oracle.Root("testdata", "fashion.npz"))
	if err == nil || !regexp.MustCompile(`fashion.npz: .*data set.*x_train`).MatchString(err.Error()) {
		t.Errorf("got %v", err)
	}
}

func TestRefusals(t *testing.T) {
	onlyDense := func(l *integer.Layer) bool { _, ok := l.Op.(*integer.Dense); return !ok }
	file := save(t, nettest.Network(0, quantizers.Targets()[0], nettest.Options{
		Steps: 1, Softmax: true, Skip: onlyDense,
	}))
	text := string(unpack(file)[graphArray].Data.([]byte))
	edit := func(old, replacement string) npy.Array {
		return list([]byte(strings.Replace(text, old, replacement, 1))...)
	}
	for _, c := range []struct {
		array string
		value npy.Array
		want  string
	}{
		{versionArray, list[int32](4), "want a format version from 1 to 3, got [4]"},
		{graphArray, edit(`"layers":[`, `"copies":{"a":"b"},"layers":[`), `copy of "b", which is not stored`},
		{graphArray, list[int32](2), "uint8"},
		{graphArray, edit(`"dense"`, `"eval"`), `unknown op "eval"`},
		{graphArray, edit(`"portable"`, `"gpu"`), `unknown target "gpu"`},
		{graphArray, edit(`"int8"`, `"int7"`), `unknown type "int7"`},
		{graphArray, edit(`"bits"`, `"bats"`), `"bits" is missing`},
		{graphArray, edit(`"bits"`, `"bats":1,"bits"`), `unknown field "bats"`},
		{graphArray, edit(`"output":1`, `"output":-1`), "index -1"},
		{graphArray, edit(`"output":1`, `"output":0`), "twice"},
		{graphArray, edit(`"layers":[`, `"layers":[`+strings.Repeat("{},", maxGraphValues)), "at most"},
		{"tensors/0", list[float32](1), "int32"},
		{"layers/0/codes", list[float32](1), "want []int8, got []float32"},
		{"layers/0/bias", list[int64](), "biases"},
		{"layers/1/exp", list[int32](1), "want 256 values, got 1"},
		{"layers/1/exp", list(make([]int32, 256)...), "exponentials"},
	} {
		arrays := unpack(file)
		arrays[c.array] = c.value
		if _, err := repack(t, arrays); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	for n := 0; n < len(file); n += 97 {
		if _, err := load(file[:n]); err == nil {
			t.Errorf("%d bytes of %d were accepted", n, len(file))
		}
	}
}

// Whatever the reader accepts, the engine must run.
func TestAlteredNumbers(t *testing.T) {
	random, number := rand.New(rand.NewPCG(1, 1)), regexp.MustCompile(`-?\d+`)
	extremes := []string{"-1", "0", "1", "3", "64", "2147483647", "4611686018427387904", "9223372036854775807"}
	ran := 0
	for _, m := range networks(5) {
		arrays := unpack(save(t, m))
		text := arrays[graphArray].Data.([]byte)
		places := number.FindAllIndex(text, -1)
		for range 100 {
			at := places[random.IntN(len(places))]
			arrays[graphArray] = list(slices.Concat(text[:at[0]],
				[]byte(extremes[random.IntN(len(extremes))]), text[at[1]:])...)
			if altered, err := repack(t, arrays); err == nil {
				must(must(integer.NewEngine(altered)).Run(nettest.Inputs(0, altered, 1)...))
				ran++
			}
		}
	}
	if ran == 0 {
		t.Error("no altered model was run")
	}
}

// FuzzGraph reads graphs with the arrays of real models.
func FuzzGraph(f *testing.F) {
	var files []map[string]npy.Array
	for i, m := range networks(2) {
		files = append(files, unpack(save(f, m)))
		f.Add(uint8(i), files[i][graphArray].Data.([]byte))
	}
	f.Fuzz(func(t *testing.T, model uint8, text []byte) {
		defer oracle.Frugal(t)()
		arrays := files[int(model)%len(files)]
		arrays[graphArray] = list(text...)
		if m, err := repack(t, arrays); err == nil {
			save(t, m)
		}
	})
}
