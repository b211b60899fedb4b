package main

import (
	"fmt"
	"log"
	"os"
	"runtime"
	"slices"
	"strings"
)

// A largeNetwork is one of those that make_large.py writes.
type largeNetwork struct {
	file, batch string
	// peers quantize the network if any can, and else train it in float. The first contenders are
	// those that can be the fastest.
	peers      []string
	contenders int
}

var largeNetworks = map[string]largeNetwork{
	"detector":    {"detector.h5", "16", []string{"tf-tfmot", "torch-qat", "tf-tfmot+xla"}, 2},
	"unet":        {"unet.h5", "2", []string{"tf-tfmot", "torch-qat", "tf-tfmot+xla"}, 2},
	"transformer": {"transformer.h5", "32", []string{"torch-float", "torch-bf16", "tf-float", "tf-float+xla"}, 2},
	"audio":       {"audio.keras", "64", []string{"tf-float", "tf-float+xla"}, 1},
	"resnet50":    {"resnet50.h5", "64", []string{"tf-tfmot", "torch-qat"}, 0},
}

// largeModel returns the file of a large network, which it writes if need be.
func largeModel(name string) string {
	network, ok := largeNetworks[name]
	if !ok {
		log.Fatalf("unknown large network %q", name)
	}
	if _, err := os.Stat(work(network.file)); err != nil {
		python("tf", "bench/peers/make_large.py", work(""), name)
	}
	return work(network.file)
}

// large times quantized training of the larger networks, and takes its peak memory.
func large([]string) {
	speed := newTable("Larger networks: quantized training, samples/s", "8 bits")
	memory := newTable("Larger networks: peak memory, MiB", "8 bits")
	memory.lowerIsBetter = true
	own := fmt.Sprintf("\n### Larger networks: qat alone\n\n"+
		"| Network | Samples/s | Peak memory, MiB | %d threads against one |\n|---|--:|--:|--:|\n", runtime.NumCPU())
	for _, name := range strings.Split(*largeNames, ",") {
		model, network := largeModel(name), largeNetworks[name]
		row, flags := name+", batch "+network.batch, []string{model, "--train", "--batch-size", network.batch}
		ours := bench(flags...)
		best, itsMemory := network.fastestPeer(model)
		if best.value > 0 {
			speed.add(row, best, ours.Rate)
			memory.add(row, itsMemory, ours.Memory)
		}
		alone := bench(append(flags, "--threads", "1")...)
		own += fmt.Sprintf("| %s | %s | %s | %.2f× |\n", row, digits(ours.Rate), digits(ours.Memory), ours.Rate/alone.Rate)
	}
	fmt.Print(speed, memory, own)
}

// fastestPeer returns the best rate of the peers, and the memory of that one.
func (n largeNetwork) fastestPeer(model string) (best, memory figure) {
	peers := n.peers
	if *quick {
		peers = peers[:n.contenders]
	}
	for _, peer := range peers {
		environment, mode, _ := strings.Cut(peer, "-")
		printed := python(environment, "bench/peers/train_large_"+environment+".py", model, n.batch, mode)
		cells := strings.Fields(string(printed))
		log.Print(n.file, " ", peer, " ", cells)
		if slices.Contains(cells, "refused") {
			continue
		}
		rate := number(cells[len(cells)-2])
		if rate > best.value {
			best, memory = figure{peer, rate}, figure{peer, number(cells[len(cells)-1])}
		}
	}
	return best, memory
}
