package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

func TestRun(t *testing.T) {
	dir := t.TempDir()
	source, program := filepath.Join(dir, "keywords.c"), filepath.Join(dir, "board.exe")
	if accuracy, err := run(t.Context(), "", 4, 4, source); err != nil || accuracy < 0.9 {
		t.Fatalf("got an accuracy of %v and the error %v", accuracy, err)
	}
	t.Run("board", func(t *testing.T) {
		oracle.Run(t, "cc", "-std=c99", "-Wall", "-Werror", "-I", dir, "-o", program, "board/main.c", source)
		out := string(oracle.Run(t, program))
		if !strings.HasPrefix(out, "self-test passed") {
			t.Errorf("the board printed %q", out)
		}
	})
}
