package main

import (
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
)

// inference times one sample, on one thread and on all.
func inference(names []string) {
	exports := map[string]string{}
	for _, name := range names {
		if networks[name].peers != nil {
			log.Fatalf("the network %q has no int8 file for the peers to run", name)
		}
		exports[name] = onnx(name)
	}
	for _, threads := range slices.Compact([]string{"1", strconv.Itoa(threads)}) {
		t := newTable("Inference at batch 1, µs, threads: "+threads, "int8", "4 bits", "4-bit weights")
		t.lowerIsBetter = true
		for _, name := range names {
			peer := func(script, model string) func() float64 {
				return func() float64 { return number(strings.Fields(string(python("rt", script, threads, model)))[2]) }
			}
			ours := func(flags ...string) func() float64 {
				return func() float64 {
					return bench(append(flags, work(name+".h5"), "--threads", threads, "--time", "0.5s")...).Latency
				}
			}
			times := inTurn(
				peer(script("infer_litert.py"), work(name+".tflite")), peer("bench/peers/infer_onnx.py", exports[name]),
				ours(), ours(fourBits...), ours("--weight-bits", "4"))
			best := figure{"litert-xnnpack", times[0]}
			if times[1] < best.value {
				best = figure{"onnxruntime", times[1]}
			}
			t.add(name, best, times[2:]...)
		}
		fmt.Print(t)
	}
}

// onnx returns a network in the form that ONNX Runtime runs on its integer kernels.
func onnx(name string) string {
	model := networkFile(name)
	python("rt", "bench/peers/random_inputs.py", work(name+".tflite"), work(name+".npz"))
	output(work("qat"), "convert", model, "--data", work(name+".npz"), "--activation-bits", "8", "-o", work(name+".onnx"))
	return work(name + ".onnx")
}
