package convert

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-qat/qat/convert/internal/library"
	"github.com/go-qat/qat/integer"
)

// A Library is a folder with a model's C, which Arduino, PlatformIO, ESP-IDF, Zephyr and CMake
// take as it is. It has the name of its folder, and an example for each that runs the self-test.
type Library struct {
	// Source is the path of the model's .c file.
	Source string
	// Kept has the paths of the manifests and examples that were changed after they
	// were written. They stay as they are.
	Kept []string

	folders, files []File // what is still to be written, besides the model
}

// PlanLibrary looks at a folder that is to hold a library, and need not exist. It returns an error
// if a file of the library would replace one that qat did not write.
func PlanLibrary(dir string) (*Library, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	name := filepath.Base(absolute)
	texts, err := library.Files(name)
	if err != nil {
		return nil, err
	}
	l := &Library{Source: filepath.Join(dir, "src", name+".c")}
	for _, path := range l.Format().Paths(l.Source, true) {
		if _, err := l.claim(path); err != nil {
			return nil, err
		}
	}
	for _, within := range slices.Sorted(maps.Keys(texts)) {
		path := filepath.Join(dir, filepath.FromSlash(within))
		old, err := l.claim(path)
		switch {
		case err != nil:
			return nil, err
		case old == nil:
			l.files = append(l.files, File{path, texts[within]})
		case !bytes.Equal(old, texts[within]):
			l.Kept = append(l.Kept, path)
		}
	}
	if len(l.folders) > 0 {
		return l, CheckWritable(filepath.Clean(l.folders[0].Path))
	}
	return l, CheckWritable(l.Source)
}

// claim returns the text that qat wrote to path. If there is no such file, it
// returns nil and plans the folders that one needs.
func (l *Library) claim(path string) ([]byte, error) {
	old, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		l.planFolder(filepath.Dir(path))
		return nil, nil
	}
	if err == nil && !bytes.Contains(old, []byte(library.Mark)) {
		err = fmt.Errorf("the library would replace %s, which qat did not write", path)
	}
	return old, err
}

func (l *Library) planFolder(dir string) {
	path := dir + string(filepath.Separator)
	planned := slices.ContainsFunc(l.folders, func(f File) bool { return f.Path == path })
	if _, err := os.Stat(dir); planned || err == nil || dir == filepath.Dir(dir) {
		return
	}
	l.planFolder(filepath.Dir(dir))
	l.folders = append(l.folders, File{Path: path})
}

// Format returns that of the library's Source.
func (l *Library) Format() Format {
	f, _ := FormatOf(l.Source)
	return f
}

// Files returns all that [WriteFiles] needs to write the library, given the files of its Source.
func (l *Library) Files(source []File) []File { return slices.Concat(l.folders, l.files, source) }

// SelfTestSamples returns how many test vectors a library has by default: as many as
// take about 2 KiB of flash, but at least one and at most four.
func SelfTestSamples(m *integer.Model) int { return min(max(2048/m.PortBytes(), 1), 4) }

// ExportLibrary writes a model as a [Library]: all of it, or nothing.
// If the options have no test vectors, it draws random ones.
func ExportLibrary(m *integer.Model, dir string, o Options) error {
	l, err := PlanLibrary(dir)
	if err = errors.Join(err, m.Validate()); err != nil {
		return err
	}
	if len(o.TestVectors) == 0 {
		if o.TestVectors, err = RandomCodes(m, SelfTestSamples(m), 0); err != nil {
			return err
		}
	}
	source, err := Encode(m, l.Source, o)
	if err != nil {
		return err
	}
	return WriteFiles(l.Files(source)...)
}
