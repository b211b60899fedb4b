package main

import (
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"time"

	"github.com/go-qat/qat/train/data"
)

// limits sets qat beside the processor's peak.
func limits(names []string) {
	fmt.Print("\n### Limits\n\n")
	fmt.Println("| Network | Training, share of the peak | Inference, share of the peak | At 4 bits | Of the bandwidth |")
	fmt.Println("|---|--:|--:|--:|--:|")
	for _, name := range names {
		infer := func(flags ...string) share {
			return bench(append(flags, networkFile(name), "--threads", "1", "--layers", "--time", "1s")...).Roofline.Total
		}
		trained, eight := trainOurs(name, "--layers", "--time", "1s").Roofline.Total, infer()
		fmt.Printf("| %s | %.0f%% | %.0f%% | %.0f%% | %.0f%% |\n",
			name, 100*trained.OfPeak, 100*eight.OfPeak, 100*infer(fourBits...).OfPeak, 100*eight.OfBandwidth)
	}
}

var epochLine = regexp.MustCompile(`(?m)^epoch 1/2, loss [^,:]+, (\S+)$`)

// epochs sets a real epoch of ResNet-8, with all that qat train does, beside qat bench.
func epochs([]string) {
	model := filepath.Join(*shared, "corpus/mlperf-tiny/resnet8.h5")
	images := filepath.Join(*shared, "corpus/data/cifar10.npz")
	set, err := data.Open(images)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print("\n### A real epoch, samples/s\n\n")
	fmt.Print("| Bits | qat bench --train | qat train | Slower by |\n|---|--:|--:|--:|\n")
	for _, bits := range []string{"8", "4"} {
		flags := []string{model, "--weight-bits", bits, "--activation-bits", bits, "--batch-size", "64"}
		rates := inTurn(func() float64 { return bench(append(flags, "--train")...).Rate }, func() float64 {
			command := []string{
				"-c", `"$@" 2>&1`, "-", work("qat"), "train", "--data", images,
				"--epochs", "2", "--augment", "flip,shift", "-o", work("trained.keras"),
			}
			printed := output("bash", append(command, flags...)...)
			took, err := time.ParseDuration(string(epochLine.FindSubmatch(printed)[1]))
			if err != nil {
				log.Fatal(err)
			}
			return float64(set.Train.Len()) / took.Seconds()
		})
		fmt.Printf("| %s | %s | %s | %.0f%% |\n", bits, digits(rates[0]), digits(rates[1]), 100*(1-rates[1]/rates[0]))
	}
}
