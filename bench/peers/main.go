// Command peers times qat beside the other toolkits, one process after another
// on the same cores, and prints the tables of docs/performance.md. Each row also
// goes to standard error as soon as it is known.
//
//	go run ./bench/peers
//
// It needs ../shared, and installs the peers if they are absent. All takes over
// an hour on two cores; -measures, -networks, -peers and -quick pick less.
package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	shared = flag.String("shared", "../shared", "the folder with the peers' scripts and the corpus")
	envs   = flag.String("envs", cmp.Or(os.Getenv("QAT_PEERS"), ".peers"), "the folder of the Python environments")
	folder = flag.String("work", "", "the folder for the networks and other files (default: bench, in that of -envs)")

	measureNames = flag.String("measures", "", "what to time (default: all)")
	networkNames = flag.String("networks", "", "the networks to time (default: each measure's own)")
	peerNames    = flag.String("peers", "", "the training peers, such as tf-tfmot,torch-qat (default: all)")

	quick  = flag.Bool("quick", false, "time each of qat's steps for a second, and not for three")
	rounds = flag.Int("rounds", 3, "take the median of so many rounds, where measurements take turns")
	avx2   = flag.Bool("avx2", false, "hide AVX-512 and VNNI from qat and the peers alike")
)

// A measure prints some tables.
type measure struct {
	name     string
	run      func(networks []string)
	networks []string // by default; nil if it has no choice of them
}

var (
	six      = []string{"resnet8", "dscnn", "mobilenet_v1", "autoencoder", "mobilenet_v2", "resnet_wide"}
	measures = []measure{
		{"training", training, six},
		{"large", large, []string{"detector", "unet", "transformer", "audio"}},
		{"memory", memory, []string{"resnet50", "unet"}},
		{"cores", cores, six},
		{"jobs", jobs, []string{"resnet8", "detector", "resnet50"}},
		{"inference", inference, six},
		{"published", published, nil},
		{"shapes", shapes, nil},
		{"corpus", corpus, nil},
		{"commands", commands, nil},
		{"epochs", epochs, nil},
		{"limits", limits, six},
	}
)

// threads is how many qat uses by default.
var threads = runtime.GOMAXPROCS(0)

var processorLine = regexp.MustCompile(`(?m)^(?:cpu family|model name)\s*: .*`)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.Arg(0) == libraryCall {
		runInLibrary(flag.Arg(1), flag.Arg(2), flag.Arg(3), flag.Arg(4))
		return
	}
	chosen := chooseMeasures()
	checkPeers()
	install("rt", "tf")
	output("go", "build", "-o", work("qat"), "./cmd/qat")
	if *avx2 {
		library, _ := filepath.Abs(work("hide.so")) // the working folder exists
		output("cc", "-shared", "-fPIC", "-o", library, "bench/peers/avx2/hide.c")
		ourSettings, peerSettings = []string{"QAT_KERNELS=avx2"}, append(peerSettings, "LD_PRELOAD="+library)
	}

	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // the peers install on Linux only
	processor := bytes.Join(processorLine.FindAll(cpuinfo, 2), []byte("; "))
	fmt.Printf("%s, %d of %d cores\n", processor, threads, runtime.NumCPU())
	for _, m := range chosen {
		start := time.Now()
		m.run(m.networks)
		log.Printf("%s took %v", m.name, time.Since(start).Round(time.Second))
	}
}

// chooseMeasures returns those that the flags name, with the networks that they name.
func chooseMeasures() (chosen []measure) {
	for _, name := range list(*measureNames) {
		i := slices.IndexFunc(measures, func(m measure) bool { return m.name == name })
		if i < 0 {
			log.Fatalf("unknown measure %q", name)
		}
		chosen = append(chosen, measures[i])
	}
	if chosen == nil {
		chosen = slices.Clone(measures)
	}
	for _, name := range list(*networkNames) {
		if _, ok := networks[name]; !ok {
			log.Fatalf("unknown network %q", name)
		}
	}
	for i, m := range chosen {
		if *networkNames != "" && m.networks != nil {
			chosen[i].networks = list(*networkNames)
		}
	}
	return chosen
}

func list(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' })
}

func install(environments ...string) {
	output("env", append([]string{"QAT_PEERS=" + *envs, "scripts/install-oracles"}, environments...)...)
}

// inTurn returns the median of each measurement over some rounds of them all, so that
// a change in the machine's pace meets each alike.
func inTurn(measurements ...func() float64) (medians []float64) {
	all := make([][]float64, len(measurements))
	for range *rounds {
		for i, measure := range measurements {
			all[i] = append(all[i], measure())
		}
	}
	for _, values := range all {
		slices.Sort(values)
		medians = append(medians, values[*rounds/2])
	}
	return medians
}

// seconds times the second of two calls, since the first fills the file cache.
func seconds(f func()) float64 {
	f()
	start := time.Now()
	f()
	return time.Since(start).Seconds()
}

// A result is what qat bench prints.
type result struct {
	Latency  float64 `json:"latency_us"`
	Rate     float64 `json:"samples_per_second"`
	Memory   float64 `json:"peak_mib"`
	Roofline struct{ Total share }
}

type share struct {
	OfPeak      float64 `json:"share_of_peak"`
	OfBandwidth float64 `json:"share_of_bandwidth"`
}

func bench(args ...string) (r result) {
	if *quick && !slices.Contains(args, "--time") {
		args = append(slices.Clip(args), "--time", "1s")
	}
	if err := json.Unmarshal(output(work("qat"), append([]string{"bench", "--json"}, args...)...), &r); err != nil {
		log.Fatal(err)
	}
	return r
}

func script(name string) string { return filepath.Join(*shared, "peers", name) }

func work(name string) string {
	return filepath.Join(cmp.Or(*folder, filepath.Join(*envs, "bench")), name)
}

func python(environment string, args ...string) []byte {
	return output(interpreter(environment), args...)
}

func interpreter(environment string) string {
	return filepath.Join(*envs, environment, "bin", "python")
}

// The environment variables of qat, and of all else.
var ourSettings, peerSettings = []string{}, []string{"PYTHONDONTWRITEBYTECODE=1"}

func output(program string, args ...string) []byte {
	out, err := tryOutput(program, args...)
	check(err)
	return out
}

func tryOutput(program string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), peerSettings, []string{"PYTHONPATH=" + script("")}), &stderr
	if program == work("qat") || slices.Contains(args, work("qat")) {
		cmd.Env = append(os.Environ(), ourSettings...)
	}
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%v: %w\n%s", cmd, err, &stderr)
	}
	return out, nil
}

func number(text string) float64 {
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		log.Fatal(err)
	}
	return v
}
