package kmodel

import (
	"bytes"
	"os"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

func corpus(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(oracle.Corpus(t, "kmodel/"+name+".kmodel"))
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// The registers that follow from others are not kept, so this also shows that
// they are derived as nncase derives them.
func TestRealFilesWriteBackByteForByte(t *testing.T) {
	for _, name := range []string{"mnist", "face_detect", "fruit_yolov2"} {
		want := corpus(t, name)
		f, err := Parse(want)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if got, err := f.MarshalBinary(); err != nil || !bytes.Equal(got, want) || len(f.Trailer) > 0 {
			t.Errorf("%s: wrote %d bytes that differ from the %d read: %v", name, len(got), len(want), err)
		}
	}
}
