package project

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

func skipUnlessInstallable(t *testing.T) {
	if testing.Short() || runtime.GOOS == "windows" {
		t.Skip("builds the command afresh, with a Unix shell")
	}
}

// mainJob runs an installed command in an empty folder, on the model and data in testdata.
func mainJob(t *testing.T, program, testdata string) {
	t.Helper()
	t.Chdir(t.TempDir())
	data := filepath.Join(testdata, "fashion.npz")
	model := filepath.Join(testdata, "fashion.keras")
	oracle.Run(t, program, "train", model, "--data", data, "--epochs", "1", "-o", "m.tflite", "-o", "m.c")
	var result struct{ Accuracy float64 }
	err := json.Unmarshal(oracle.Run(t, program, "eval", "m.tflite", "--data", data, "--json"), &result)
	// The float model scores 0.897, with a standard error of 0.01 on these 1,000 images.
	if err != nil || result.Accuracy < 0.88 {
		t.Errorf("accuracy %v, error %v", result.Accuracy, err)
	}
}

func TestInstallFromGit(t *testing.T) {
	skipUnlessInstallable(t)
	if _, err := os.Stat(oracle.Root(".git")); err != nil {
		t.Skip("not a git checkout")
	}
	clone, bin := filepath.Join(t.TempDir(), "qat"), t.TempDir()
	oracle.Run(t, "git", "clone", "--depth=1", "file://"+oracle.Root(), clone)
	t.Setenv("GOBIN", bin)
	// These are the release's settings, so that the two tests share the build cache.
	t.Setenv("CGO_ENABLED", "0")
	oracle.Run(t, "go", "-C", clone, "install", "-trimpath", "./cmd/qat")
	if err := os.RemoveAll(clone); err != nil {
		t.Fatal(err)
	}
	mainJob(t, filepath.Join(bin, "qat"), oracle.Root("testdata"))
}

func TestInstallFromArchive(t *testing.T) {
	skipUnlessInstallable(t)
	dir, name := t.TempDir(), "qat-v0.0.1-"+runtime.GOOS+"-"+runtime.GOARCH
	t.Setenv("DIST", dir)
	oracle.Run(t, oracle.Root("scripts", "release"), "v0.0.1", runtime.GOOS+"/"+runtime.GOARCH)
	oracle.Run(t, "tar", "-C", dir, "-xzf", filepath.Join(dir, name+".tar.gz"))
	program := filepath.Join(dir, name, "qat")
	got := string(oracle.Run(t, program, "--version"))
	if got != "qat version v0.0.1\n" {
		t.Errorf("--version printed %q", got)
	}
	mainJob(t, program, filepath.Join(dir, name, "testdata"))
}

// CI compiles four of the release's six platforms. The other two must need no
// cgo, and no file of ours that those four leave out.
func TestEveryPlatformIsCovered(t *testing.T) {
	t.Setenv("CGO_ENABLED", "0")
	compiled := map[string]bool{}
	platforms := []string{
		"linux/amd64", "linux/arm64", "darwin/arm64", "windows/amd64", // those of CI
		"darwin/amd64", "windows/arm64",
	}
	for i, platform := range platforms {
		system, processor, _ := strings.Cut(platform, "/")
		t.Setenv("GOOS", system)
		t.Setenv("GOARCH", processor)
		const ours = `{{if and .Module .Module.Main}}
			{{range .GoFiles}}{{$.ImportPath}}/{{.}} {{end}}
			{{range .SFiles}}{{$.ImportPath}}/{{.}} {{end}}
		{{end}}`
		files := oracle.Run(t, "go", "-C", oracle.Root(), "list", "-deps", "-f", ours, "./cmd/qat")
		for file := range strings.FieldsSeq(string(files)) {
			if i < 4 {
				compiled[file] = true
			} else if !compiled[file] {
				t.Errorf("only %s builds %s: add it to the platforms in .ci/run", platform, file)
			}
		}
	}
}
