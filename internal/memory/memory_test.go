package memory

import (
	"errors"
	"runtime"
	"strings"
	"testing"
)

func TestCheck(t *testing.T) {
	if err := Check("a little", 1<<20); err != nil {
		t.Error(err)
	}
	if err := Check("a petabyte", 1<<50); !errors.Is(err, ErrShortage) {
		t.Errorf("got %v, want a shortage", err)
	}

	t.Setenv(Variable, "256MiB")
	held := make([]byte, 128<<20)
	err := Check("a copy", len(held))
	if !errors.Is(err, ErrShortage) || !strings.Contains(err.Error(), "a copy needs 128 MiB more") {
		t.Errorf("with half of the memory held: got %v, want a shortage", err)
	}
	runtime.KeepAlive(held)
	if err := Check("a copy", 128<<20); err != nil {
		t.Errorf("with half of the memory garbage: %v", err)
	}

	t.Setenv(Variable, "plenty")
	if err := Check("a little", 1); err == nil || !strings.Contains(err.Error(), Variable) {
		t.Errorf("got %v, want an error that names the variable", err)
	}
}
