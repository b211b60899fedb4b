package kmodel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
)

func corpus(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(oracle.Corpus(t, "kmodel/"+name+".kmodel"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The registers that follow from others are not kept, so this also shows that
// they are derived as nncase derives them.
func TestRealFilesWriteBackByteForByte(t *testing.T) {
	for _, name := range []string{"mnist", "face_detect", "fruit_yolov2"} {
		want := corpus(t, name)
		f, err := Parse(want)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := f.MarshalBinary(); err != nil || !bytes.Equal(got, want) || len(f.Trailer) > 0 {
			t.Errorf("%s: wrote %d bytes that differ from the %d read: %v", name, len(got), len(want), err)
		}
	}
}

// everyLayer returns a file with the layers and pools that Write never emits.
func everyLayer(wide bool) *File {
	r := rand.New(rand.NewPCG(1, 2))
	noise := func(n int) []float32 {
		values := make([]float32, n)
		for i := range values {
			values[i] = float32(r.NormFloat64())
		}
		return values
	}
	c := &compiler{graph: graph{input: new(buffer)}}
	conv := func(pool Pool, from Shape, x *buffer) *buffer {
		stride := uint32(pools[pool].stride)
		l := &Conv{
			Flags: toMain, From: from, To: Shape{from.Width / stride, from.Height / stride, 4}, Side: 3, Pool: pool,
			Padding: 9,
		}
		l.PerInput, l.PerWeight, l.Offset = times(-128), times(-128), 9*128*128
		l.Norms, l.Activation = slices.Repeat([]Linear{{62, 0, 128<<15 + 1}}, 4), ramp(0, 255, 15)
		for range 4 * l.depth() {
			l.Weights = append(l.Weights, uint16(r.IntN(256)))
		}
		return c.emit(l, x)
	}
	image := Shape{20, 16, 4}
	n, meaning := uint32(image.size()), Affine{0.03, -2}
	x := conv(NoPool, image, c.input)
	for pool := range Pool(len(pools)) {
		y := conv(pool, image, c.emit(&Upload{Shape: image}, x))
		c.outputs = append(c.outputs, c.dequantize(y, y.producer.Layer.(*Conv).To.size(), meaning))
	}
	a := c.emit(&ChannelDequantize{
		mainOutput, uint32(image.pixels()), []Affine{meaning, {0.1, 0}, {0.02, 1}, {0.5, -70}},
	}, x)
	b := c.emit(&Logistic{elementwise(n)}, a)
	sum := c.emit(&Add{Flags: toMain, Count: n}, a, b)
	small := c.emit(&Resize{QuantizedResize{mainOutput, image, 3, 7, 0}}, sum)
	pooled := c.emit(&AveragePool{
		QuantizedMaxPool: QuantizedMaxPool{
			mainOutput, image, Shape{10, 16, 4}, [2]uint32{3, 2}, [2]uint32{2, 1}, [2]uint32{1, 1},
		},
	}, sum)
	dense := c.emit(&FullyConnected{mainOutput, 84, 2, noise(5 * 84), noise(5)},
		c.emit(&L2Normalize{elementwise(84)}, small))
	carried := c.emit(&QuantizedAdd{
		Add{Flags: toMain, Count: n}, Scaling{-200, 70001, 9}, Scaling{-9, 3001, 7}, Scaling{128, 99, 14},
	}, x, x)
	nncase := c.emit(NewQuantizedAdd(Add{Flags: toMain, Count: n}, [2]float64{-3, 2}, [2]float64{-4, 5},
		[2]float64{-6, 6}), x, carried)
	joined := c.emit(&Concat{QuantizedConcat{toMain, 0, []Range{{0, 4 * 5}, {0, 4 * 84}}}}, dense, small)
	c.outputs = append(c.outputs, pooled, joined, c.dequantize(carried, int(n), meaning),
		c.dequantize(nncase, int(n), meaning))
	f := must(c.allocate())
	f.WideWeights = wide
	return f
}

func TestEveryLayerSurvivesEncoding(t *testing.T) {
	for _, wide := range []bool{false, true} {
		want := everyLayer(wide)
		got := must(Parse(must(want.MarshalBinary())))
		if !reflect.DeepEqual(got.Layers, want.Layers) || got.WideWeights != wide {
			t.Errorf("wide weights %v: the layers changed", wide)
		}
	}
}

func TestCarry(t *testing.T) {
	for x, want := range map[int64]int64{5: 1, 6: 2, 7: 2, -4: -1, -5: -3, -6: -3, -7: -2} {
		got := carry(x, 2)
		if got != want {
			t.Errorf("carry(%d, 2) = %d, want %d", x, got, want)
		}
	}
}

func TestReadFindsShapes(t *testing.T) {
	shapesOf := map[string]string{"face_detect": "[240 320 3] [15 20 30]", "fruit_yolov2": "[224 224 3] [7 7 40]"}
	for name, want := range shapesOf {
		m := must(Read(corpus(t, name)))
		got := fmt.Sprint(m.Inputs[0].Shape, m.Outputs[0].Shape)
		if got != want {
			t.Errorf("%s: got the shapes %s, want %s", name, got, want)
		}
	}
}

func TestReadRefuses(t *testing.T) {
	whole := must(everyLayer(false).MarshalBinary())
	with := func(at int, v uint32) []byte {
		data := slices.Clone(whole)
		binary.LittleEndian.PutUint32(data[at:], v)
		return data
	}
	for want, data := range map[string][]byte{
		"not a kmodel":             nil,
		"got version 5":            append([]byte("LDMK\x05"), make([]byte, 40)...),
		"the data ends early":      whole[:len(whole)/2],
		"no layer of type 19":      with(28+8*len(everyLayer(false).Outputs), 19),
		"within the 64 bytes":      with(20, 64),
		"bytes of memory, got":     with(20, 1<<31),
		"output 0: want the float": with(32, 8),
		"the notes after":          append(slices.Clone(whole), notesMark+"{"...),
	} {
		if _, err := Read(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// A damaged file is refused, or else runs.
func TestDamagedFiles(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	files := [][]byte{must(everyLayer(false).MarshalBinary())}
	for _, m := range networks(12) {
		files = append(files, nettest.NewCase(t, m, 1, Write).File)
	}
	refused := 0
	for i := range 600 {
		data := slices.Clone(files[i%2*r.IntN(len(files))])
		for range 3 {
			binary.LittleEndian.PutUint32(data[r.IntN(len(data)/4)*4:], uint32(r.IntN(12)-2)<<(r.IntN(3)*r.IntN(16)))
		}
		m, err := Read(data)
		if err != nil {
			refused++
			continue
		}
		m.Layers, m.Outputs = m.Layers[len(m.Layers)-1:], m.Outputs[len(m.Outputs)-1:]
		must(must(integer.NewEngine(m)).Run(nettest.Inputs(i, m, 1)...))
	}
	if refused == 0 {
		t.Error("no damage was noticed")
	}
}

// FuzzRead passes if a file is refused, or else gives a model that is valid.
func FuzzRead(f *testing.F) {
	f.Add(must(everyLayer(false).MarshalBinary()))
	f.Fuzz(func(t *testing.T, data []byte) {
		defer oracle.Frugal(t)()
		if m, err := Read(data); err == nil {
			if err := m.Validate(); err != nil {
				t.Error(err)
			}
		}
	})
}
