package data

import (
	"fmt"
	"slices"
)

// A fileKind is a kind of file that holds one sample, or one recording.
type fileKind struct {
	plural string
	is     func(path string) bool
	// open returns the samples in the files of a folder. Labels has the class of each file, or is nil.
	open func(o *opener, dir string, paths []string, labels []float32) (Source, error)
}

var (
	imageFiles = &fileKind{"images", isImage,
		func(o *opener, _ string, paths []string, labels []float32) (Source, error) {
			return o.newImages(images{paths: paths, labels: classColumns(labels)})
		},
	}
	soundFiles = &fileKind{"WAV files", isSound, (*opener).newSounds}
	csvFiles   = &fileKind{"CSV files",
		func(path string) bool { return hasExtension(path, []string{".csv", ".tsv"}) },
		(*opener).newCSVFolder,
	}
	textFiles = &fileKind{"text files", isCSV, (*opener).newCSVFolder}
)

// backgroundFolder is where the Speech Commands data set keeps its noise, among its classes.
const backgroundFolder = "_background_noise_"

// findKind returns the kind of the samples under dir, or nil. Files of a later kind may describe
// those of an earlier one, as a text file does an image. A model of sound takes sound first.
func (o *opener) findKind(dir string) (*fileKind, error) {
	kinds := []*fileKind{imageFiles, soundFiles, csvFiles, textFiles}
	if o.SampleRate > 0 || len(o.Inputs) == 1 && o.Inputs[0].SampleRate > 0 {
		kinds[0], kinds[1] = soundFiles, imageFiles
	}
	paths, err := filesUnder(dir, func(string) bool { return true })
	for _, kind := range kinds {
		if slices.ContainsFunc(paths, kind.is) {
			return kind, nil
		}
	}
	return nil, err
}

// openClasses opens a folder with a subfolder for each class, or one of files without labels.
func (o *opener) openClasses(l listing) (p parts, err error) {
	kind, err := o.findKind(l.dir)
	if err != nil {
		return p, err
	} else if kind == nil {
		return p, fmt.Errorf("%s: no data here; want a subfolder of images, WAV or CSV files for each class, "+
			"or .npy or IDX files; images may be %s", l.dir, imageFormats)
	}
	loose := l.paths(kind.is)
	var folders, paths, classes []string // the last two of each file in a subfolder
	for _, class := range l.folders {
		if class == backgroundFolder && kind == soundFiles && !slices.Contains(o.classes, class) {
			o.notef("%s is left out, unless it is named as a class", l.path(class))
			continue
		}
		found, err := filesUnder(l.path(class), kind.is)
		if err != nil {
			return p, err
		}
		_, masks := siftMasks(found)
		if masks != nil && o.Classes == nil && kind == imageFiles {
			return p, fmt.Errorf("%s seems to be a mask; move the masks into a folder of their own or, "+
				"if it is a sample, name the classes", masks[0])
		}
		folders, paths = append(folders, class), append(paths, found...)
		classes = append(classes, slices.Repeat([]string{class}, len(found))...)
		if len(found) == 0 && o.classes == nil {
			o.notef("%s has no %s, but counts as a class", l.path(class), kind.plural)
		}
	}
	switch {
	case len(paths) == 0 && len(loose) == 0:
		return p, fmt.Errorf("%s: no data here but noise", l.dir)
	case len(paths) == 0:
		return o.openUnlabelled(l.dir, kind, loose)
	case o.masks != nil:
		return p, fmt.Errorf("%s: want masks, as the training data has, got folders of classes", l.dir)
	case len(loose) > 0:
		o.notef("%s: left out %d %s that are in no class's folder", l.dir, len(loose), kind.plural)
	}
	if o.classes == nil && len(folders) == 1 {
		o.notef("%s has only one class, %q", l.dir, folders[0])
	}
	if o.classes == nil {
		o.classes = folders // as in Keras, an empty folder keeps its number
	}
	labels, err := classNumbers(o.classes, classes)
	if err != nil {
		return p, fmt.Errorf("%s: %w", l.dir, err)
	}
	p.train, err = kind.open(o, l.dir, paths, labels)
	return p, err
}

// openUnlabelled opens files that are in no class's folder. Images may have their masks among them.
func (o *opener) openUnlabelled(dir string, kind *fileKind, paths []string) (p parts, err error) {
	pictures, masks := siftMasks(paths)
	if masks != nil && kind == imageFiles {
		return o.pairMasks(describeFiles(dir, unsplit, pictures), describeFiles(dir, unsplit, masks))
	}
	if o.masks != nil {
		o.notef("the %s in %s have no masks", kind.plural, dir)
	}
	p.train, err = kind.open(o, dir, paths, nil)
	return p, err
}

// classColumns returns the target that holds the labels, or none if they are nil.
func classColumns(labels []float32) []column {
	if labels == nil {
		return nil
	}
	return []column{labelColumn("y", "the classes", labels)}
}
