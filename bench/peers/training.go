package main

import (
	"fmt"
	"log"
	"slices"
	"strconv"
	"strings"
)

// allPeers are the ways to train the six networks, each an environment and a mode of its script.
var allPeers = []string{
	"torch-float", "torch-float+compile", "torch-qat", "torch-qat+compile", "torch-brevitas",
	"tf-float", "tf-tfmot", "tf-tfmot+xla", "tf-quantizeml",
}

func checkPeers() {
	known := slices.Clone(allPeers)
	for _, n := range networks {
		known = append(known, n.peers...)
	}
	for _, peer := range list(*peerNames) {
		if !slices.Contains(known, peer) {
			log.Fatalf("unknown peer %q: want some of %s", peer, slices.Compact(slices.Sorted(slices.Values(known))))
		}
	}
}

func isFloat(peer string) bool {
	return strings.Contains(peer, "float") || strings.Contains(peer, "bf16")
}

// A trial is a peer's training, in samples/s and peak MiB.
type trial struct{ rate, memory figure }

// fastestPeer tries those of the peers that the flags leave. Their scripts' names are a prefix and the
// environment, and end their output with the rate and the memory. The rate is 0 if none could train.
func fastestPeer(prefix, model, batch string, peers []string) (best trial) {
	for _, peer := range peers {
		if *peerNames != "" && !slices.Contains(list(*peerNames), peer) {
			continue
		}
		environment, mode, _ := strings.Cut(peer, "-")
		if mode == "brevitas" {
			install(mode)
		}
		install(environment)
		printed, err := tryOutput(interpreter(environment), prefix+environment+".py", model, batch, mode)
		cells := strings.Fields(string(printed))
		if err != nil || len(cells) < 2 || slices.Contains(cells, "refused") {
			log.Printf("%s does not train %s: %s %v", peer, model, cells, err)
			continue
		}
		rate, memory := number(cells[len(cells)-2]), number(cells[len(cells)-1])
		log.Printf("%s trains %s at %s samples/s in %.0f MiB", peer, model, digits(rate), memory)
		if rate > best.rate.value {
			best = trial{figure{peer, rate}, figure{peer, memory}}
		}
	}
	return best
}

// fastestOn is fastestPeer among the network's own peers that are of some kind.
func fastestOn(name string, kind func(peer string) bool) trial {
	prefix, peers := "bench/peers/train_large_", networks[name].peers
	if peers == nil {
		prefix, peers = script("train_"), allPeers
	}
	peers = slices.DeleteFunc(slices.Clone(peers), func(peer string) bool { return !kind(peer) })
	return fastestPeer(prefix, networkFile(name), networks[name].batch, peers)
}

var fourBits = []string{"--weight-bits", "4", "--activation-bits", "4"}

// training sets quantized training beside the peers that quantize, and float training beside the others.
func training(names []string) {
	quantized := newTable("Quantized training, samples/s", "8 bits", "4 bits")
	memory := newTable("Peak memory of quantized training, MiB", "8 bits")
	float := newTable("Float training, samples/s", "float")
	memory.lowerIsBetter = true
	for _, name := range names {
		best := fastestOn(name, func(peer string) bool { return !isFloat(peer) })
		if best.rate.value > 0 {
			eight := trainOurs(name)
			quantized.add(name, best.rate, eight.Rate, trainOurs(name, fourBits...).Rate)
			memory.add(name, best.memory, eight.Memory)
		}
		best = fastestOn(name, isFloat)
		if best.rate.value > 0 {
			float.add(name, best.rate, trainOurs(name, "--float").Rate)
		}
	}
	fmt.Print(quantized, memory, float)
}

// large sets quantized training beside the fastest peer of any kind.
func large(names []string) {
	speed := newTable("Larger networks: quantized training, samples/s", "8 bits")
	memory := newTable("Larger networks: peak memory, MiB", "8 bits")
	memory.lowerIsBetter = true
	for _, name := range names {
		best := fastestOn(name, func(string) bool { return true })
		if best.rate.value == 0 {
			log.Printf("%s is left out, since none of the chosen peers trains it", name)
			continue
		}
		ours := trainOurs(name)
		speed.add(withBatch(name), best.rate, ours.Rate)
		memory.add(withBatch(name), best.memory, ours.Memory)
	}
	fmt.Print(speed, memory)
}

// memory takes the peak of quantized training, with no peer.
func memory(names []string) {
	fmt.Print("\n### Peak memory of quantized training\n\n")
	fmt.Print("| Network | MiB | MiB a sample | Samples/s |\n|---|--:|--:|--:|\n")
	for _, name := range names {
		r := trainOurs(name)
		each := r.Memory / number(networks[name].batch)
		fmt.Printf("| %s | %s | %s | %s |\n", withBatch(name), digits(r.Memory), digits(each), digits(r.Rate))
	}
}

// cores sets quantized training on all threads beside that on one.
func cores(names []string) {
	fmt.Print("\n### More cores, samples/s\n\n")
	fmt.Printf("| Network | One thread | %d threads | Gain |\n|---|--:|--:|--:|\n", threads)
	for _, name := range names {
		on := func(threads int) func() float64 {
			return func() float64 { return trainOurs(name, "--threads", strconv.Itoa(threads), "--time", "1s").Rate }
		}
		rates := inTurn(on(1), on(threads))
		fmt.Printf("| %s | %s | %s | %.2f× |\n", name, digits(rates[0]), digits(rates[1]), rates[1]/rates[0])
	}
}
