// Command peers times qat beside the other toolkits, one process after another
// on the same cores, and prints the tables of docs/performance.md.
//
//	go run ./bench/peers
//
// It needs ../shared, and installs the peers if they are absent. All takes
// over an hour on two cores; -quick, -measures and -networks pick less.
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
	shared   = flag.String("shared", "../shared", "the folder with the peers' scripts and the corpus")
	envs     = flag.String("envs", cmp.Or(os.Getenv("QAT_PEERS"), ".peers"), "the folder of the Python environments")
	networks = flag.String("networks", "resnet8,dscnn,mobilenet_v1,autoencoder,mobilenet_v2,resnet_wide",
		"the networks to time")
	measures = flag.String("measures",
		"training,large,jobs,inference,shapes,corpus,commands,epochs,limits", "what to time")
	largeNames = flag.String("large", "detector,unet,transformer,audio,resnet50", "the networks of the measure large")
	jobNames   = flag.String("jobs", "resnet8,detector", "the networks of the measure jobs: resnet8, or large ones")
	quick      = flag.Bool("quick", false, "run only the peers that can be the fastest, and time qat for less long")
	rounds     = flag.Int("rounds", 3, "take the median of so many rounds, where measurements take turns")
	avx2       = flag.Bool("avx2", false, "hide AVX-512 and VNNI from qat and the peers alike")
)

var processorLine = regexp.MustCompile(`(?m)^(?:cpu family|model name)\s*: .*`)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.Arg(0) == libraryCall {
		runInLibrary(flag.Arg(1), flag.Arg(2), flag.Arg(3), flag.Arg(4))
		return
	}
	output("env", "QAT_PEERS="+*envs, "scripts/install-oracles", "rt", "tf", "brevitas")
	output("go", "build", "-o", work("qat"), "./cmd/qat")
	names := strings.Split(*networks, ",")
	for _, name := range names {
		if _, err := os.Stat(work(name + ".tflite")); err != nil {
			python("tf", script("make_models.py"), work(""), name)
		}
	}

	if *avx2 {
		library, _ := filepath.Abs(work("hide.so")) // the working folder exists
		output("cc", "-shared", "-fPIC", "-o", library, "bench/peers/avx2/hide.c")
		ourSettings, peerSettings = []string{"QAT_KERNELS=avx2"}, append(peerSettings, "LD_PRELOAD="+library)
	}

	cpuinfo, _ := os.ReadFile("/proc/cpuinfo") // the peers install on Linux only
	fmt.Printf("%s, %d cores\n",
		bytes.Join(processorLine.FindAll(cpuinfo, 2), []byte("; ")), runtime.NumCPU())
	byName := map[string]func([]string){
		"training": training, "inference": inference, "shapes": shapes, "corpus": corpus,
		"large": large, "jobs": jobs,
		"commands": commands, "epochs": epochs, "limits": limits,
	}
	for _, measure := range strings.Split(*measures, ",") {
		f, ok := byName[measure]
		if !ok {
			log.Fatalf("unknown measure %q", measure)
		}
		f(names)
	}
}

// peerLine finds a peer, its samples/s and its memory among what the scripts print.
var peerLine = regexp.MustCompile(`\w+\.h5\t(\S+)\t(\w+)\t(\d*)`)

// trainPeers returns the best rates of the peers that the settings leave, and the
// memory of the best that quantizes.
func trainPeers(model, batch string, settings ...string) (float, quantized, memory figure) {
	printed := output("env", append(settings, "bash", script("train_all.sh"), *envs, model, batch)...)
	for _, cells := range peerLine.FindAllStringSubmatch(string(printed), -1) {
		log.Print(cells[0])
		rate, err := strconv.ParseFloat(cells[2], 64)
		switch isFloat := strings.Contains(cells[1], "float"); {
		case err != nil: // the peer refused the network
		case isFloat && rate > float.value:
			float = figure{cells[1], rate}
		case !isFloat && rate > quantized.value:
			quantized, memory = figure{cells[1], rate}, figure{cells[1], number(cells[3])}
		}
	}
	return float, quantized, memory
}

func batchFor(name string) string {
	if name == "mobilenet_v2" || name == "resnet_wide" {
		return "32"
	}
	return "64"
}

func training(names []string) {
	quantized := newTable("Quantized training, samples/s", "8 bits", "4 bits")
	memory := newTable("Peak memory of quantized training, MiB", "8 bits")
	float := newTable("Float training, samples/s", "float")
	memory.lowerIsBetter = true
	for _, name := range names {
		model, batch := work(name+".h5"), batchFor(name)
		bestFloat, bestQuantized, itsMemory := trainPeers(model, batch, contenders()...)
		train := func(flags ...string) result {
			return bench(append([]string{model, "--train", "--batch-size", batch}, flags...)...)
		}
		eight := train()
		quantized.add(name, bestQuantized, eight.Rate, train(fourBits...).Rate)
		memory.add(name, itsMemory, eight.Memory)
		if bestFloat.value > 0 {
			float.add(name, bestFloat, train("--float").Rate)
		}
	}
	fmt.Print(quantized, memory, float)
}

// contenders returns the settings that leave out the training peers that cannot be the fastest, if
// the run is to be quick. With AVX2 alone, it then compares only quantized training.
func contenders() []string {
	switch {
	case !*quick:
		return nil
	case *avx2:
		return []string{"TORCH_MODES=qat", "TF_MODES=tfmot"}
	}
	return []string{"TORCH_MODES=", "TF_MODES=float tfmot"}
}

var fourBits = []string{"--weight-bits", "4", "--activation-bits", "4"}

func inference(names []string) {
	for _, threads := range []string{"1", strconv.Itoa(runtime.NumCPU())} {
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
				peer(script("infer_litert.py"), work(name+".tflite")), peer("bench/peers/infer_onnx.py", onnx(name)),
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
	python("rt", "bench/peers/random_inputs.py", work(name+".tflite"), work(name+".npz"))
	output(work("qat"), "convert", work(name+".h5"), "--data", work(name+".npz"), "-o", work(name+".onnx"))
	return work(name + ".onnx")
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
func work(name string) string   { return filepath.Join(*envs, "bench", name) }

func python(environment string, args ...string) []byte {
	return output(interpreter(environment), args...)
}

func interpreter(environment string) string {
	return filepath.Join(*envs, environment, "bin", "python")
}

// The environment variables of qat, and of all else.
var ourSettings, peerSettings = []string{}, []string{"PYTHONDONTWRITEBYTECODE=1"}

func output(program string, args ...string) []byte {
	var stderr bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stderr = slices.Concat(os.Environ(), peerSettings, []string{"PYTHONPATH=" + script("")}), &stderr
	if program == work("qat") || slices.Contains(args, work("qat")) {
		cmd.Env = append(os.Environ(), ourSettings...)
	}
	out, err := cmd.Output()
	if err != nil {
		log.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return out
}

func number(text string) float64 {
	v, err := strconv.ParseFloat(text, 64)
	if err != nil {
		log.Fatal(err)
	}
	return v
}
