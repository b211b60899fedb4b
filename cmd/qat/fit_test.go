//go:build unix

package main

import (
	"bufio"
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

// interrupt starts a training, sends it Ctrl-C after an epoch, and returns its
// standard error.
func interrupt(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	lines := bufio.NewScanner(must(cmd.StderrPipe()))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var printed strings.Builder
	for sent := false; lines.Scan(); {
		printed.WriteString(lines.Text() + "\n")
		if !sent && strings.HasPrefix(lines.Text(), "epoch") {
			sent = cmd.Process.Signal(os.Interrupt) == nil
		}
	}
	if cmd.Wait() == nil {
		t.Fatalf("want the run to stop, got\n%s", &printed)
	}
	return printed.String()
}

func TestInterruptSaves(t *testing.T) {
	dir := t.TempDir()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), "qat", append([]string{
			"train", oracle.Root("testdata", "fashion.keras"), "--data", oracle.Root("testdata", "fashion.npz"),
			"--epochs", "4", "--weight-bits", "4",
		}, args...)...)
		cmd.Dir = dir
		return cmd
	}
	printed := interrupt(t, command("--checkpoint", "run", "-o", "resumed.tflite"))
	if !strings.Contains(printed, "saved step") {
		t.Errorf("want word of the checkpoint, got\n%s", printed)
	}
	must(command("--checkpoint", "run", "--resume", "-o", "resumed.tflite").Output())
	must(command("-o", "unbroken.tflite").Output())
	read := func(name string) []byte { return must(os.ReadFile(filepath.Join(dir, name))) }
	if !bytes.Equal(read("resumed.tflite"), read("unbroken.tflite")) {
		t.Error("the resumed run wrote another model than the unbroken one")
	}
}
