package kmodel

import (
	"bytes"
	"encoding/json"
	"flag"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
)

var oracleNetworks = flag.Int("networks", 120, "the number of random networks to give the oracles")

// A job is a file for a script in testdata, which answers its inputs.
type job struct {
	Name   string
	File   []byte
	Inputs [][]byte
}

func ask(t *testing.T, script string, jobs []job, args ...string) (answers [][][]byte) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "jobs.json")
	must(0, os.WriteFile(path, must(json.Marshal(jobs)), 0o600))
	printed := oracle.Python(t, oracle.K210, script, append([]string{path}, args...)...)
	if err := json.Unmarshal(printed, &answers); err != nil || len(answers) != len(jobs) {
		t.Fatalf("got %d answers to %d jobs: %v", len(answers), len(jobs), err)
	}
	return answers
}

// ourFiles returns files of random networks, and one with the other layers.
func ourFiles(t *testing.T) map[string][]byte {
	files := map[string][]byte{"every layer": must(everyLayer(false).MarshalBinary())}
	for _, m := range networks(*oracleNetworks) {
		files[m.Name] = nettest.NewCase(t, m, 1, Write).File
	}
	return files
}

func noise(f *File) []byte {
	input := make([]byte, f.input().size())
	must(rand.NewChaCha8([32]byte{}).Read(input))
	return input
}

// checkPasses runs each file on noise, and has nncase's simulator repeat each
// pass of the KPU. Our codes may be above its by so much.
func checkPasses(t *testing.T, files map[string][]byte, slack byte) {
	t.Helper()
	type pass struct {
		layer int
		out   span
		codes []byte
	}
	var jobs []job
	var ours [][]pass
	for name, data := range files {
		f, j := must(Parse(data)), job{Name: name, File: data}
		m := newMachine(f)
		m.store(f.input(), noise(f))
		var passes []pass
		for i, l := range f.Layers {
			m.run(f.Layers[i:][:1])
			if conv, ok := l.(*Conv); ok {
				in, out := conv.spans()
				lines := m.kpu[in[0].start():][:min(in[0].bytes(), kpuBytes-in[0].start())]
				j.Inputs = append(j.Inputs, slices.Concat(lines, m.kpu[:in[0].bytes()-len(lines)]))
				passes = append(passes, pass{i, span{new(uint32), out[0].Shape, kpuCodes}, slices.Clone(m.load(out[0]))})
			}
		}
		jobs, ours = append(jobs, j), append(ours, passes)
	}
	count, codes, above := 0, 0, 0
	for i, answer := range ask(t, "testdata/simulator.py", jobs) {
		for k, p := range ours[i] {
			written, sent := (&Machine{kpu: answer[2*k]}).load(p.out), answer[2*k+1]
			near := slices.EqualFunc(p.codes, sent, func(ours, theirs byte) bool {
				above += int(ours - theirs)
				return ours >= theirs && ours-theirs <= slack
			})
			count, codes = count+1, codes+len(sent)
			if !near || !bytes.Equal(written, sent) {
				t.Errorf("%s, layer %d: the simulator gives other codes", jobs[i].Name, p.layer)
			}
		}
	}
	t.Logf("%d files, %d passes, %d codes, of which %d differ", len(files), count, codes, above)
	if above > codes/1000 {
		t.Errorf("%d of %d codes differ, which is more than ties explain", above, codes)
	}
}

// checkRuntime is checkSDK, given the build tag k210sdk.
var checkRuntime func(t *testing.T, files map[string][]byte)

// checkOracles compares our emulator with the vendor's code, on files that have no ties.
func checkOracles(t *testing.T, files map[string][]byte) {
	t.Helper()
	checkPasses(t, files, 0)
	if checkRuntime != nil {
		checkRuntime(t, files)
	}
}

func TestRandomNetworksInTheOracles(t *testing.T) { checkOracles(t, ourFiles(t)) }

// The activations of nncase's own files have ties. We round them up, as the
// version that made the files does, and 1.9 rounds them to even.
func TestKPUEqualsNncaseOnItsFilesButForTies(t *testing.T) {
	checkPasses(t, map[string][]byte{
		"mnist": corpus(t, "mnist"), "face": corpus(t, "face_detect"), "fruit": corpus(t, "fruit_yolov2"),
	}, 1)
}
