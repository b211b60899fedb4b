// Ranks times quantized training on one and on two MPI ranks of one thread
// each, and projects the efficiency of many machines. It needs two idle cores.
//
//	go run -tags mpi ./bench/ranks [-steps N] MODEL:BATCH...
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/go-qat/qat/internal/launch"
	"github.com/go-qat/qat/train"
	"github.com/go-qat/qat/train/mpi"
)

var (
	steps  = flag.Int("steps", 20, "time `N` steps")
	rounds = flag.Int("rounds", 3, "keep the fastest of `N` runs")
	asRank = flag.Int("as-rank", 0, "be a rank that trains on batches of `N`")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() == 0 || min(*steps, *rounds) < 1 {
		log.Fatal("usage: ranks [-steps N] [-rounds N] MODEL:BATCH...")
	}
	var err error
	if *asRank > 0 {
		err = mpi.Run(func(team train.Team) error { return measure(team, flag.Arg(0), *asRank) })
	} else {
		err = report(flag.Args())
	}
	if err != nil {
		log.Fatal(err)
	}
}

// A network is assumed, not measured.
type network struct {
	name               string
	latency, bandwidth float64 // seconds a message, bytes a second
}

var networks = []network{{"10 Gbit/s, 25 µs", 25e-6, 1.25e9}, {"100 Gbit/s, 2 µs", 2e-6, 12.5e9}}

// efficiency is the share of a step that is computing. It hides no transfer
// behind the backward pass.
func (n network) efficiency(step float64, traffic figures, machines float64) float64 {
	hops := math.Ceil(math.Log2(machines))
	small := hops * (traffic.Sums*n.latency + traffic.SumBytes/n.bandwidth)
	gradients := 2*hops*traffic.Buckets*n.latency + 2*(machines-1)/machines*traffic.GradientBytes/n.bandwidth
	return step / (step + small + gradients)
}

func report(jobs []string) error {
	fmt.Println("| Model | Batch | One rank, ms a step | Two ranks | Speed-up | " +
		"Gradients, kB | Buckets | Small sums | Their kB |")
	fmt.Println("|---|---|---|---|---|---|---|---|---|")
	projection := "\n| Model | Machine | Network | 2 machines | 8 | 64 |\n|---|---|---|---|---|---|\n"
	for _, job := range jobs {
		path, batch, _ := strings.Cut(job, ":")
		if n, err := strconv.Atoi(batch); err != nil || n < 2 {
			return fmt.Errorf("want MODEL:BATCH with a batch of at least 2, got %q", job)
		}
		one, two, err := compare(path, batch)
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		fmt.Printf("| `%s` | %s | %.1f | %.1f | %.2f | %.0f | %.0f | %.0f | %.0f |\n", name, batch,
			one.Seconds*1e3, two.Seconds*1e3, one.Seconds/two.Seconds,
			two.GradientBytes/1e3, two.Buckets, two.Sums, two.SumBytes/1e3)
		for _, cores := range []float64{1, 16} {
			for _, n := range networks {
				projection += fmt.Sprintf("| `%s` | %.0f × one core | %s |", name, cores, n.name)
				for _, machines := range []float64{2, 8, 64} {
					projection += fmt.Sprintf(" %.0f%% |", 100*n.efficiency(one.Seconds/cores, two, machines))
				}
				projection += "\n"
			}
		}
	}
	fmt.Print(projection)
	return nil
}

// compare returns the fastest runs on one rank and on two, taken in turn.
func compare(path, batch string) (one, two figures, err error) {
	self, err := os.Executable()
	if err != nil {
		return one, two, err
	}
	site, err := launch.NewSite(self, path)
	if err != nil {
		return one, two, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(site.Folder)) }()
	var best [2]figures
	for i := range 2 * *rounds {
		cmd := site.Command(context.Background(), i%2+1,
			"-steps", strconv.Itoa(*steps), "-as-rank", batch, filepath.Base(path))
		cmd.Stderr = os.Stderr
		var f figures
		out, err := cmd.Output()
		if err == nil {
			err = json.Unmarshal(out, &f)
		}
		if err != nil {
			return one, two, err
		}
		if i < 2 || f.Seconds < best[i%2].Seconds {
			best[i%2] = f
		}
	}
	return best[0], best[1], nil
}
