package convert

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// A File is an output that is ready to be written. One whose Path ends in a
// separator is a new folder, for the files that follow it.
type File struct {
	Path string
	Data []byte
}

// WriteFiles writes files that belong together. None replaces an older file
// until all are whole on the disk, so a full disk leaves everything as it was.
func WriteFiles(files ...File) (err error) {
	contents := map[string][]byte{}
	for _, f := range files {
		path := filepath.Clean(f.Path)
		if other, ok := contents[path]; ok && !bytes.Equal(other, f.Data) {
			return fmt.Errorf("two different outputs would be written to %s", f.Path)
		}
		contents[path] = f.Data
	}
	var folders []string
	defer func() {
		for i := len(folders) - 1; i >= 0 && err != nil; i-- {
			err = errors.Join(err, os.Remove(folders[i]))
		}
	}()
	var drafts []draft
	for _, f := range files {
		if strings.HasSuffix(f.Path, string(filepath.Separator)) {
			if err := os.Mkdir(f.Path, 0o777); err != nil {
				return errors.Join(err, discard(drafts...))
			}
			folders = append(folders, f.Path)
			continue
		}
		d, err := newDraft(f)
		if err != nil {
			return errors.Join(err, discard(drafts...))
		}
		drafts = append(drafts, d)
	}
	for i, d := range drafts {
		if err := os.Rename(d.temporary, d.final); err != nil {
			return errors.Join(err, discard(drafts[i:]...))
		}
	}
	return nil
}

// CheckWritable returns the error that writing to path would, as far as that
// can be known beforehand. It leaves nothing behind.
func CheckWritable(path string) error {
	d, err := newDraft(File{Path: path})
	if err != nil {
		return err
	}
	return discard(d)
}

// A draft is a whole file under a temporary name, in its final folder.
type draft struct{ temporary, final string }

func newDraft(f File) (d draft, err error) {
	defer func() {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = fmt.Errorf("cannot write %s: %w", f.Path, cause.Err)
		}
	}()
	d.final = f.Path
	mode := fs.FileMode(0o666)
	if old, err := os.Stat(f.Path); err == nil {
		mode = old.Mode()
		if !mode.IsRegular() {
			return d, fmt.Errorf("cannot write %s: it is not a regular file", f.Path)
		}
		if d.final, err = filepath.EvalSymlinks(f.Path); err != nil {
			return d, err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return d, err
	}
	d.temporary = filepath.Join(filepath.Dir(d.final), ".qat-"+rand.Text())
	file, err := os.OpenFile(d.temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return d, err
	}
	if _, err = file.Write(f.Data); err == nil && len(f.Data) > 0 {
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err != nil {
		return d, errors.Join(err, discard(d))
	}
	return d, nil
}

func discard(drafts ...draft) (err error) {
	for _, d := range drafts {
		err = errors.Join(err, os.Remove(d.temporary))
	}
	return err
}
