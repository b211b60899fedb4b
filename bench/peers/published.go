package main

import (
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// published times the published models on one thread. The peers run every int8 form that there
// is of each: those of their own quantizers, and our exports. The fastest counts.
func published([]string) {
	cases, folder := filepath.Join(*shared, "cases"), work("published")
	if _, err := os.Stat(folder); err != nil {
		install("precision")
		log.Printf("%s", python("tf", "bench/peers/published_forms.py", cases, folder+".part"))
		check(os.Rename(folder+".part", folder))
	}
	t := newTable("Published models: inference on one thread, µs", "int8", "default widths")
	t.lowerIsBetter = true
	allSamples, _ := filepath.Glob(filepath.Join(folder, "*.samples.npz")) // the pattern is valid
	for _, samples := range allSamples {
		stem := strings.TrimSuffix(samples, ".samples.npz")
		name := filepath.Base(stem)
		quantize := []string{"quantize", filepath.Join(cases, "published", name), "--data", samples, "--allow-chance"}
		if name == "ppocr_cls.onnx" {
			quantize = append(quantize, "--input-shape", "3,48,192")
		}
		bytesOnly, widened := stem+".qat.tflite", stem+".qat.npz"
		output(work("qat"), append(quantize, "--activation-bits", "8", "-o", bytesOnly, "-o", stem+".qat.onnx")...)
		output(work("qat"), append(quantize, "-o", widened)...)

		ours := func(model string) func() float64 {
			return func() float64 { return bench(model, "--threads", "1", "--time", "0.2s").Latency }
		}
		forms, _ := filepath.Glob(stem + ".*.*") // as valid as the folder's
		peer, form := fastestForm(forms)
		times := inTurn(func() float64 {
			peer, _ = fastestForm([]string{form})
			return peer.value
		}, ours(bytesOnly), ours(widened))
		t.add(name, figure{peer.peer, times[0]}, times[1:]...)
	}
	fmt.Print(t)
}

// fastestForm times each file in its peer, and returns the best figure with its file.
func fastestForm(files []string) (best figure, file string) {
	best.value = math.Inf(1)
	printed := python("rt", append([]string{"bench/peers/published_latency.py", "0.2"}, files...)...)
	for i, line := range strings.Split(strings.TrimSpace(string(printed)), "\n") {
		if len(files) > 1 {
			log.Print(line)
		}
		cells := strings.Split(line, "\t")
		latency, err := strconv.ParseFloat(cells[2], 64) // which fails if the peer refused the file
		if err == nil && latency < best.value {
			best, file = figure{cells[1], latency}, files[i]
		}
	}
	return best, file
}
