package lite

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gorgonia.org/tensor"

	"github.com/go-qat/qat/internal/npy"
	"github.com/go-qat/qat/internal/oracle"
)

// The runtimes. All but Micro are LiteRT with a choice of kernels.
const (
	Micro     = "micro"
	Default   = "default" // XNNPACK, and the optimized kernels for what it leaves
	Reference = "reference"
	Optimized = "optimized"
)

// A Job is a file with a batch for each of its inputs. The samples run one at
// a time, each from a fresh state.
type Job struct {
	File     []byte
	Inputs   []tensor.Tensor
	Runtimes []string
	// Sequence has each sample go on from the state that the one before left.
	Sequence bool
}

// A Result has a batch for each output of a file, or the runtime's refusal.
type Result struct {
	Outputs []tensor.Tensor
	Err     error
}

// Run runs all the jobs in one process, and returns their results by runtime.
func Run(t testing.TB, jobs ...Job) []map[string]Result {
	t.Helper()
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	arrays := map[string]npy.Array{}
	var args []string
	for i, job := range jobs {
		arrays[fmt.Sprint(i)] = npy.Array{Shape: []int{len(job.File)}, Data: job.File}
		for j, x := range job.Inputs {
			arrays[fmt.Sprint(i, "/", j)] = npy.Array{Shape: x.Shape(), Data: tensor.Materialize(x).Data()}
		}
		if job.Sequence {
			arrays[fmt.Sprint(i, "/sequence")] = npy.Array{Data: []int32{1}}
		}
		runtimes, err := json.Marshal(job.Runtimes)
		check(err)
		args = append(args, string(runtimes))
	}
	var archive bytes.Buffer
	check(npy.Write(&archive, arrays))
	path := filepath.Join(t.TempDir(), "arrays.npz")
	check(os.WriteFile(path, archive.Bytes(), 0o600))

	script := oracle.Root("internal", "oracle", "lite", "testdata", "run.py")
	var refusals map[string]string
	check(json.Unmarshal(oracle.Python(t, oracle.Runtimes, script, append([]string{path}, args...)...), &refusals))
	arrays, err := npy.ReadFile(path)
	check(err)
	results := make([]map[string]Result, len(jobs))
	for i, job := range jobs {
		results[i] = map[string]Result{}
		for _, runtime := range job.Runtimes {
			var r Result
			key := fmt.Sprint(i, "/", runtime)
			if refusal, ok := refusals[key]; ok {
				r.Err = fmt.Errorf("%s: %s", runtime, refusal)
			}
			for y, ok := arrays[key+"/0"]; ok; y, ok = arrays[fmt.Sprint(key, "/", len(r.Outputs))] {
				r.Outputs = append(r.Outputs, tensor.New(tensor.WithShape(y.Shape...), tensor.WithBacking(y.Data)))
			}
			results[i][runtime] = r
		}
	}
	return results
}
