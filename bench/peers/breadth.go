package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/npy"
)

// shapes times the batches and the networks that nothing was tuned for, beside
// the peers that are fastest on the six.
func shapes([]string) {
	extra := []string{"odd_channels", "mobilenet_224"}
	if _, err := os.Stat(work(extra[1] + ".tflite")); err != nil {
		python("tf", "bench/peers/make_shapes.py", work(""))
	}
	t := newTable("Other shapes: quantized training, samples/s", "8 bits")
	for _, c := range [][2]string{
		{"resnet8", "1"}, {"resnet8", "8"}, {"resnet8", "256"}, {"autoencoder", "1"}, {extra[0], "64"}, {extra[1], "8"},
	} {
		model, batch := networkFile(c[0]), c[1]
		best := fastestPeer(script("train_"), model, batch, quantizing).rate
		if best.value > 0 {
			t.add(c[0]+", batch "+batch, best, bench(model, "--train", "--batch-size", batch).Rate)
		}
	}
	fmt.Print(t)
	inference(extra)
}

// corpus times real models. The quantizing peers refuse most of them, so ours train
// beside Keras in float, and LiteRT runs our own export.
func corpus([]string) {
	training := newTable("Real models: training, samples/s", "8 bits")
	latency := newTable("Real models: inference on one thread, µs", "int8")
	latency.lowerIsBetter = true
	goldens, _ := filepath.Glob(filepath.Join(*shared, "corpus/keras/*.golden.npz")) // the pattern is valid
	for _, golden := range goldens {
		stem := strings.TrimSuffix(golden, ".golden.npz")
		name := filepath.Base(stem)
		files, _ := filepath.Glob(stem + ".*")
		model := slices.DeleteFunc(files, func(f string) bool { return f == golden })[0]
		quantized, exported := work(name+".keras"), work(name+".tflite")
		output(work("qat"), "quantize", model, "--data", inputsOf(golden), "-o", quantized, "-o", exported)

		// TensorFlow's oneDNN kernels crash on some models, whose users turn them off.
		const either = `"$@" || TF_ENABLE_ONEDNN_OPTS=0 "$@"`
		printed := output("bash", "-c", either, "-", interpreter("tf"), "bench/peers/train_keras.py", model, golden)
		cells := strings.Fields(string(printed))
		batch := cells[0]
		if cells[1] != "refused" {
			rate := bench(quantized, "--train", "--batch-size", batch, "--time", "1s").Rate
			training.add(name+", batch "+batch, figure{"keras-float", number(cells[1])}, rate)
		}
		cells = strings.Fields(string(python("rt", script("infer_litert.py"), "1", exported)))
		latency.add(name, figure{cells[1], number(cells[2])}, bench(quantized, "--threads", "1", "--time", "1s").Latency)
	}
	fmt.Print(training, latency)
}

// inputsOf returns a file with a golden's inputs alone, since its outputs are no labels.
func inputsOf(golden string) string {
	arrays, err := npy.ReadFile(golden)
	check(err)
	maps.DeleteFunc(arrays, func(name string, _ npy.Array) bool { return !strings.HasPrefix(name, "x") })
	file, err := os.Create(work("inputs.npz"))
	check(err)
	check(npy.Write(file, arrays))
	check(file.Close())
	return file.Name()
}

// commands times whole jobs on ResNet-8 and CIFAR-10, from the start of the process.
func commands([]string) {
	model := filepath.Join(*shared, "corpus/mlperf-tiny/resnet8.h5")
	images := filepath.Join(*shared, "corpus/data/cifar10.npz")
	qat := func(args ...string) float64 {
		return seconds(func() { output(work("qat"), append(args, "--data", images)...) })
	}
	t := newTable("Whole commands, seconds", "int8")
	t.lowerIsBetter = true
	t.add("convert: calibrate and export",
		figure{"tf-converter", seconds(func() {
			python("tf", "bench/peers/convert_tf.py", model, images, work("peer.tflite"))
		})},
		qat("convert", model, "-o", work("ours.tflite")))
	peer := figure{"litert-xnnpack", seconds(func() {
		python("rt", "bench/peers/predict_litert.py", strconv.Itoa(threads),
			work("peer.tflite"), images, work("peer.npz"))
	})}
	t.add("predict: 10,000 images", peer, qat("predict", work("ours.tflite"), "-o", work("ours.npz")))
	t.add("eval: the same", peer, qat("eval", work("ours.tflite")))
	fmt.Print(t)
}
