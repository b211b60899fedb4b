package main

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/keras"
	"github.com/go-qat/qat/layers"
)

// frugally writes a small file, runs a command, and returns what it printed.
func frugally(t *testing.T, path string, content []byte, command ...string) string {
	t.Helper()
	if len(content) > 1<<20 {
		t.Fatalf("%s has %d bytes", path, len(content))
	}
	must(0, os.MkdirAll(filepath.Dir(path), 0o700))
	must(0, os.WriteFile(path, content, 0o600))
	var printed strings.Builder
	defer oracle.Frugal(t)()
	run(t.Context(), command, &console{stdout: &printed, stderr: &printed})
	return printed.String()
}

func zipped(members map[string]io.Reader) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, content := range members {
		must(io.Copy(must(archive.Create(name)), content))
	}
	must(0, archive.Close())
	return file.Bytes()
}

func zeros(mebibytes int) io.Reader {
	var parts []io.Reader
	for block := make([]byte, 1<<20); len(parts) < mebibytes; {
		parts = append(parts, bytes.NewReader(block))
	}
	return io.MultiReader(parts...)
}

// arrayHeader begins an .npy file of bytes.
func arrayHeader(shape string) io.Reader {
	text := "{'descr': '|u1', 'fortran_order': False, 'shape': " + shape + ", }\n"
	return strings.NewReader("\x93NUMPY\x01\x00" + string([]byte{byte(len(text)), 0}) + text)
}

func kerasFile(stack ...layers.Layer) []byte {
	var file bytes.Buffer
	must(0, keras.Write(&file, must(layers.Sequential(stack...)), ".keras"))
	return file.Bytes()
}

// frozenFile returns a frozen max pool whose tensors have that shape.
func frozenFile(t *testing.T, shape string) []byte {
	must(0, os.WriteFile("pool.keras", kerasFile(layers.Input(8, 8, 3), &layers.MaxPooling2D{PoolSize: []int{1}}), 0o600))
	qat(t, "convert", "pool.keras", "--data", stored("image_data.npz"), "--allow-chance", "-o", "pool.npz")
	arrays := must(npy.ReadFile("pool.npz"))
	graph := bytes.ReplaceAll(arrays["graph"].Data.([]byte), []byte("[8,8,3]"), []byte(shape))
	arrays["graph"] = npy.Array{Shape: []int{len(graph)}, Data: graph}
	var file bytes.Buffer
	must(0, npy.Write(&file, arrays))
	return file.Bytes()
}

// onnxChain returns so many products with one matrix of that side.
func onnxChain(products int, side uint64) []byte {
	field := func(number protowire.Number, parts ...[]byte) []byte {
		return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
	}
	whole := func(number protowire.Number, v uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), v)
	}
	name := func(number protowire.Number, parts ...any) []byte { return field(number, fmt.Append(nil, parts...)) }
	rows := field(2, field(1, whole(1, 1), field(2, field(1, whole(1, 1)), field(1, whole(1, side)))))
	graph := slices.Concat(field(11, name(1, 0), rows), field(12, name(1, products), rows),
		field(5, whole(1, side), whole(1, side), whole(2, 1), name(8, "w"), field(9, make([]byte, 4*256*256))))
	for i := range products {
		graph = append(graph, field(1, name(1, i), name(1, "w"), name(2, i+1), name(4, "MatMul"))...)
	}
	return slices.Concat(field(7, graph), field(8, whole(2, 17)))
}

func hugePicture(side uint32) []byte {
	var file bytes.Buffer
	must(0, png.Encode(&file, image.NewNRGBA64(image.Rect(0, 0, 1, 1))))
	header := file.Bytes()[12:33]
	binary.BigEndian.PutUint32(header[4:], side)
	binary.BigEndian.PutUint32(header[8:], side)
	binary.BigEndian.PutUint32(header[17:], crc32.ChecksumIEEE(header[:17]))
	return file.Bytes()
}

func gzipped(content io.Reader) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	must(io.Copy(w, content))
	must(0, w.Close())
	return file.Bytes()
}

// A small file that claims much is refused or, if it is within the limits, takes
// no memory for its claims until there is data to match them.
func TestSmallFilesCostLittle(t *testing.T) {
	t.Chdir(t.TempDir())
	const side = 1 << 14
	inspect, eval := "inspect {}", "eval {} --data DATA"
	asData, resume := "eval MODEL --data {}", "train MODEL --data DATA --checkpoint run --resume -o out.npz"
	vast := layers.Input(side, side, 1)
	grown := kerasFile(layers.Input(8, 8, 3), &layers.UpSampling2D{Size: []int{1024}})
	bomb := zipped(map[string]io.Reader{
		"x.npy":           io.MultiReader(arrayHeader("(136314880,)"), zeros(130)),
		"qat_version.npy": io.MultiReader(arrayHeader("()"), strings.NewReader("\x01")),
	})
	smallBomb := zipped(map[string]io.Reader{"qat_version.npy": io.MultiReader(arrayHeader("(104857600,)"), zeros(100))})
	const idx = "\x00\x00\x08\x03\x00\x10\x00\x00\x00\x00\x00\x08\x00\x00\x00\x18"
	for i, c := range []struct {
		name          string
		content       []byte
		command, want string
	}{
		{"vast.keras", kerasFile(vast, &layers.ReLU{}), inspect, "portable exports"},
		{"vast.keras", kerasFile(vast, &layers.ReLU{}), eval, "wants samples of shape"},
		{"mean.keras", kerasFile(vast, &layers.GlobalAveragePooling2D{}), inspect, "past the limit"},
		{"wide.keras", kerasFile(layers.Input(side*side), &layers.ReLU{}), inspect, "past the limit"},
		{"grown.keras", grown, eval, "past the limit"},
		{"grown.keras", grown, "convert {} --data DATA -o out.c", "past the limit"},
		{"bomb.keras", zipped(map[string]io.Reader{"config.json": zeros(40)}), inspect, "past the limit"},
		{"vast.npz", frozenFile(t, "[16384,16384,1]"), inspect, "16384x16384x1"},
		{"vast.npz", frozenFile(t, "[16384,16384,1]"), eval, "wants samples of shape"},
		{"absurd.npz", frozenFile(t, "[16384,16384,2]"), inspect, "elements"},
		{"plain.onnx", onnxChain(2, 256), eval, "wants samples of shape (256,)"},
		{"shared.onnx", onnxChain(5000, 256), inspect, "past the limit"},
		{"long.onnx", onnxChain(21000, 256), inspect, "past the limit"},
		{"vast.onnx", onnxChain(1, side), inspect, "want 1073741824 bytes"},
		{"bomb.npz", smallBomb, inspect, "past the limit"},
		{"run/checkpoint.npz", smallBomb, resume, "past the limit"},
		{"bomb.npz", bomb, asData, "past the limit"},
		{"x.npy", must(io.ReadAll(arrayHeader("(1000000000, 8, 8, 3)"))), asData, "needs 192000000000 bytes"},
		{"x.idx", []byte(idx), asData, "needs 201326592 bytes"},
		{"x.idx.gz", gzipped(strings.NewReader(idx)), asData, "past the limit"},
		{"absurd.png", hugePicture(1 << 15), asData, "pixels"},
		{"cut.png", hugePicture(11000), asData, "pixels"},
		{"wide.csv", bytes.Repeat([]byte("1,"), 1<<19), asData, "columns"},
	} {
		t.Run(fmt.Sprint(i, " ", c.name), func(t *testing.T) {
			command := strings.Fields(c.command)
			for i, word := range command {
				paths := strings.NewReplacer("{}", c.name,
					"MODEL", stored("image.keras"), "DATA", stored("image_data.npz"))
				command[i] = paths.Replace(word)
			}
			got := frugally(t, c.name, c.content, command...)
			if !strings.Contains(got, c.want) {
				t.Errorf("qat %s: want %q, got:\n%s", c.command, c.want, got)
			}
		})
	}
}

// inflated yields copies of a binary file with one of its small 32-bit numbers made large.
func inflated(file []byte, yield func([]byte)) {
	for at := 0; at+4 <= len(file); at += 4 {
		n := binary.LittleEndian.Uint32(file[at:])
		if n > 0 && n <= 8 {
			for _, large := range []uint32{1 << 13, 1 << 19, 1 << 26} {
				changed := slices.Clone(file)
				binary.LittleEndian.PutUint32(changed[at:], large)
				yield(changed)
			}
		}
	}
}

// inflatedText is inflated for the numbers in a text.
func inflatedText(file []byte, yield func([]byte)) {
	for _, at := range regexp.MustCompile(`[:\[,] ?[1-8][,\]}]`).FindAllIndex(file, -1) {
		for _, large := range []string{"8192", "524288", "67108864"} {
			yield(slices.Concat(file[:at[0]+1], []byte(large), file[at[1]-1:]))
		}
	}
}

// Any count or size in a file may be false. Whatever the reader makes of it must cost little.
func TestInflatedNumbersCostLittle(t *testing.T) {
	t.Chdir(t.TempDir())
	small := kerasFile(layers.Input(8, 8, 3),
		&layers.Conv2D{Filters: 4, KernelSize: []int{3}, Padding: "same"}, &layers.MaxPooling2D{},
		&layers.UpSampling2D{}, &layers.GlobalAveragePooling2D{}, &layers.Dense{Units: 3, Activation: "softmax"})
	must(0, os.WriteFile("m.keras", small, 0o600))
	qat(t, "quantize", "m.keras", "--data", stored("image_data.npz"), "-o", "m.h5", "-o", "m.tflite")
	qat(t, "quantize", "m.keras", "--data", stored("image_data.npz"), "--target", "k210", "-o", "m.kmodel")
	archive := must(zip.NewReader(bytes.NewReader(small), int64(len(small))))
	must(0, os.WriteFile("m.json", must(io.ReadAll(must(archive.Open("config.json")))), 0o600))
	for path, alter := range map[string]func([]byte, func([]byte)){
		"m.json": inflatedText, "m.h5": inflated, "m.tflite": inflated, "m.kmodel": inflated,
	} {
		t.Run(path, func(t *testing.T) {
			name, command := "altered"+filepath.Ext(path), []string{"eval", "--data", stored("image_data.npz")}
			if path == "m.json" {
				command = append(command, "--weights", "m.keras")
			}
			tried, refused := 0, 0
			alter(must(os.ReadFile(path)), func(file []byte) {
				failed := t.Failed()
				printed := frugally(t, name, file, append(command, name)...)
				tried++
				if strings.Contains(printed, "qat: ") {
					refused++
				}
				if t.Failed() && !failed {
					t.Logf("%.2000q gave: %s", file, printed)
				}
			})
			if refused < 20 {
				t.Errorf("only %d of %d changes were refused", refused, tried)
			}
		})
	}
}
