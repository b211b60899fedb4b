package data

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
)

// A Set is a data set, split for training and testing.
type Set struct {
	// Train holds all the samples when the data has no test split. It is nil
	// when there is only a test split.
	Train Source
	// Test is nil when the data has no test split.
	Test Source
	// Validation is nil unless [Options.ValidationPath] names it, or the data has
	// both a validation and a test split. A validation split alone is Test.
	Validation Source
	// Classes names each class number, if the data does.
	Classes []string
	// Columns names the values of a row of CSV, in order, if the file has a header.
	Columns []string
	// Files lists the files of arrays and tables that were opened.
	Files []string
	// Notes tell the user what was left out, such as a column of times.
	Notes []string

	opener *opener
}

// Close releases the files behind a set that [Open] returned.
func (s *Set) Close() error {
	if s.opener == nil {
		return nil
	}
	return s.opener.close()
}

// Open opens the data set at path: an .npz, .npy, IDX, CSV, WAV or image file, or
// a folder of them. It takes at most one Options.
//
// Arrays, images and sound are not read until their samples are, so damage to them
// may first be reported by [Source.Read].
func Open(path string, options ...Options) (*Set, error) {
	o := &opener{path: path, moreClasses: map[int][]string{}}
	if len(options) > 1 {
		return nil, fmt.Errorf("want at most one Options, got %d", len(options))
	} else if len(options) == 1 {
		o.Options = options[0]
	}
	if err := o.check(); err != nil {
		return nil, err
	}
	o.classes = o.Classes
	p, err := o.openAll()
	if err == nil {
		err = o.checkUsed()
	}
	if err == nil && o.masks != nil {
		err = o.settleMasks()
	}
	if err != nil {
		return nil, errors.Join(err, o.close())
	}
	return &Set{
		Train: p.train, Test: p.test, Validation: p.validation,
		Classes: o.classes, Columns: o.headings, Files: o.files, Notes: o.notes, opener: o,
	}, nil
}

// openAll opens the data, and any separate test and validation sets.
func (o *opener) openAll() (parts, error) {
	p, err := o.open(o.path)
	if err != nil {
		return p, err
	}
	o.separate = true
	if p.train == nil && o.TestPath != "" {
		p = parts{train: cmp.Or(p.test, p.validation)}
	}
	if o.TestPath != "" {
		separate, err := o.open(o.TestPath)
		if err != nil {
			return p, err
		}
		p.test = cmp.Or(separate.test, separate.validation, separate.train)
	}
	if p.test == nil {
		p.test, p.validation = p.validation, nil
	}
	if o.ValidationPath != "" {
		separate, err := o.open(o.ValidationPath)
		if err != nil {
			return p, err
		}
		p.validation = cmp.Or(separate.validation, separate.test, separate.train)
	}
	return p, nil
}

// parts are the sources found at one path. Any may be nil.
type parts struct{ train, validation, test Source }

// openSplits opens each part. For an absent split, open returns nil.
func openSplits(open func(split) (Source, error)) (p parts, err error) {
	if p.train, err = open(training); p.train == nil && err == nil {
		p.train, err = open(unsplit)
	}
	if err == nil {
		p.test, err = open(testSplit)
	}
	if err == nil {
		p.validation, err = open(validation)
	}
	return p, err
}

// An opener holds what the parts of one data set share. The first part that is
// opened settles the classes, columns and image shape for the others.
type opener struct {
	Options
	path          string // of the data, but for any separate sets
	classes       []string
	moreClasses   map[int][]string // of further label columns that hold text, by their place in Label
	csvColumns    []string         // in lower case, and empty without a header
	headings      []string         // as they are spelled
	imageShape    []int
	sound         Field       // has no shape until there is sound
	recordingRows int         // in a sample from a folder of CSV files
	masks         *maskCoding // nil until there are any
	separate      bool        // a separate test or validation set is being opened
	labelFound    bool
	notes, files  []string

	mu      sync.Mutex
	closers []func() error
}

func (o *opener) open(path string) (p parts, err error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
	case info.IsDir():
		return o.openFolder(path)
	case !info.Mode().IsRegular():
		err = fmt.Errorf("%s: want a file or folder, got a pipe or device", path)
	case isSound(path):
		p.train, err = o.newSounds(path, []string{path}, nil)
	case isImage(path):
		p.train, err = o.newImages(images{paths: []string{path}})
	case isCSV(path):
		if p.train, err = o.openCSV(path); err != nil {
			err = fmt.Errorf("%s: %w", path, err)
		}
	default:
		return o.openArrayFile(path)
	}
	return p, err
}

// notef tells the user something, once.
func (o *opener) notef(format string, args ...any) {
	note := fmt.Sprintf(format, args...)
	if !slices.Contains(o.notes, note) {
		o.notes = append(o.notes, note)
	}
}

// someOf quotes a list that may be long.
func someOf(names []string) string {
	const most = 12
	if len(names) > most {
		return fmt.Sprintf("%.40q and %d more", names[:most], len(names)-most)
	}
	return fmt.Sprintf("%.40q", names)
}

// openFile opens a file until the set is closed, and returns it with its size.
func (o *opener) openFile(path string) (*os.File, int64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	o.onClose(f.Close)
	o.files = append(o.files, path)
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
