package data

import (
	"errors"
	"os"
	"sync"
)

// A Set is a data set, split for training and testing.
type Set struct {
	// Train holds all the samples when the data has no test split. It is nil
	// when there is only a test split.
	Train Source
	// Test is nil when the data has no test split.
	Test Source
	// Classes names each class number, if the data does.
	Classes []string

	opener *opener
}

// Close releases the files behind a set that [Open] returned.
func (s *Set) Close() error {
	if s.opener == nil {
		return nil
	}
	return s.opener.close()
}

// Options say how to read a data set. The zero value suits most.
type Options struct {
	// TestPath names a separate test set, which replaces any test split.
	TestPath string
	// Outputs names a model's outputs. If there is an array named after each,
	// those are the targets, in this order.
	Outputs []string

	// Label names the CSV column that holds the labels, or gives its number,
	// counted from 1. For a lone .npy or IDX file it is the file of labels.
	Label string
	// Window makes each sample of a CSV file that many consecutive rows.
	Window int
	// Stride is the number of rows from one window to the next. The default is half a window.
	Stride int
}

// Open opens the data set at path. It takes at most one Options.
func Open(path string, options ...Options) (*Set, error) {
	o := new(opener)
	if len(options) > 0 {
		o.Options = options[0]
	}
	arrays, err := o.openNumPy(path)
	if err != nil {
		return nil, errors.Join(err, o.close())
	}
	set := &Set{opener: o}
	if set.Train, set.Test, err = o.fromArrays(path, arrays); err != nil {
		return nil, errors.Join(err, o.close())
	}
	return set, nil
}

// An opener holds what the parts of one data set share.
type opener struct {
	Options

	mu      sync.Mutex
	closers []func() error
}

// openFile opens a file until the set is closed, and returns it with its size.
func (o *opener) openFile(path string) (*os.File, int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	o.onClose(f.Close)
	info, err := f.Stat()
	if err != nil {
		return nil, 0, err
	}
	return f, info.Size(), nil
}

func (o *opener) onClose(f func() error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closers = append(o.closers, f)
}

func (o *opener) close() (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, f := range o.closers {
		err = errors.Join(err, f())
	}
	o.closers = nil
	return err
}
