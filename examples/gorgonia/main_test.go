package main

import "testing"

func TestRun(t *testing.T) {
	if before, after, err := run(); err != nil || after > before/20 {
		t.Errorf("the error went from %v to %v: %v", before, after, err)
	}
}
