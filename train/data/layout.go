package data

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// The words that folders and files of images, and of masks, are named with.
const (
	imageWords = `(jpeg)?images?|imgs?|frames?|photos?|inputs?|leftimg8bit`
	maskWords  = `(seg(mentation)?[-_ ]?)?(masks?|labels?)|seg(s|mentations?)?([-_]?(class|maps?))?|` +
		`ann(ots?|otations?)?|gt(fine)?|ground[-_ ]?truths?|trimaps?|targets?`
)

var (
	imageFolderPattern = regexp.MustCompile(`(?i)^(` + imageWords + `)([-_]dir)?$`)
	maskFolderPattern  = regexp.MustCompile(`(?i)^(` + maskWords + `)([-_]dir)?$`)
	// joinedFolderPattern finds a split written against a word or a year, as in trainannot and val2017.
	joinedFolderPattern = regexp.MustCompile(`(?i)^(train|test|val)(20\d\d|(` + imageWords + `|` + maskWords + `))$`)
)

// A folderKind is what a folder's name says that it holds.
type folderKind int

const (
	otherFolder folderKind = iota
	splitFolder            // train
	imageFolder            // images, train_images
	maskFolder             // masks, train_labels
)

func kindOfFolder(name string) (folderKind, split) {
	rest, s := cutSplit(name)
	m := joinedFolderPattern.FindStringSubmatch(name)
	if m != nil {
		rest, s = m[3], splitWords[strings.ToLower(m[1])]
	}
	switch {
	case rest == "":
		return splitFolder, s
	case imageFolderPattern.MatchString(rest):
		return imageFolder, s
	case maskFolderPattern.MatchString(rest):
		return maskFolder, s
	}
	return otherFolder, s
}

func splitOfFolder(path string) split {
	_, s := kindOfFolder(filepath.Base(path))
	return s
}

// A layout names the folders in a listing that hold images, and their masks.
// It has none if they may be classes, and only images if there are no masks.
type layout struct {
	listing
	images, masks []string // paths
}

// findLayout tells folders of images and masks from those of classes.
func (o *opener) findLayout(l listing) (layout, error) {
	var byKind [maskFolder + 1][]string
	for _, name := range l.folders {
		kind, _ := kindOfFolder(name)
		if slices.Contains(o.classes, name) {
			kind = otherFolder
		}
		byKind[kind] = append(byKind[kind], l.path(name))
	}
	found := layout{listing: l, images: byKind[imageFolder]}
	label := o.labelFolder(l)
	if label != "" {
		found.masks, o.labelFound = []string{label}, true
		found.images = slices.DeleteFunc(found.images, func(path string) bool { return path == label })
		if len(found.images) == 0 {
			found.images = []string{l.dir}
		}
		return found, nil
	}
	masks, others := byKind[maskFolder], byKind[otherFolder]
	ofSplits := slices.ContainsFunc(masks, func(path string) bool { return splitOfFolder(path) != unsplit })
	switch {
	case masks == nil && (others != nil || byKind[splitFolder] != nil):
		return layout{}, nil
	case ofSplits, found.images == nil && others == nil:
		found.images = append(found.images, byKind[splitFolder]...)
	case found.images == nil && len(l.folders) == 2 && len(others) == 1 && haveSameNames(others[0], masks[0]):
		found.images = others
	}
	if found.images == nil {
		return layout{}, nil
	}
	for _, dir := range masks {
		// Such a folder may hold boxes as text.
		if paths, err := imagesUnder(dir); err != nil {
			return layout{}, err
		} else if paths != nil {
			found.masks = append(found.masks, dir)
		}
	}
	if found.masks == nil && byKind[imageFolder] != nil && byKind[splitFolder] != nil {
		return layout{}, nil
	}
	if found.masks != nil && o.Label != "" && (!o.separate || o.masks != nil) {
		return layout{}, fmt.Errorf("%s: no folder %q of masks among %s", l.dir, o.Label, someOf(l.folders))
	}
	return found, nil
}

// haveSameNames reports whether a folder of an unknown name has the images of
// a folder of masks. The classes "masks" and "no_masks" may number theirs alike.
func haveSameNames(dir, maskDir string) bool {
	name := strings.ToLower(filepath.Base(maskDir))
	if !strings.HasSuffix(name, "s") || strings.Contains(strings.ToLower(filepath.Base(dir)), name[:len(name)-1]) {
		return false
	}
	pictures, err := imagesUnder(dir)
	masks, maskErr := imagesUnder(maskDir)
	if err != nil || maskErr != nil { // which is reported when they are opened as classes
		return false
	}
	_, n := bestKey(describeFiles(dir, unsplit, pictures), describeFiles(maskDir, unsplit, masks))
	return 2*n > max(len(pictures), len(masks))
}

// labelFolder returns the folder of masks that Label names for the images of l, or "". In a later
// split it has the same relative place as in the first: inside the images' folder, beside it, or
// beside the first split's masks.
func (o *opener) labelFolder(l listing) string {
	if o.Label == "" {
		return ""
	}
	label := filepath.Clean(o.Label)
	if isFolder(l.path(label)) {
		return l.path(label)
	}
	hasOwn := func(name string) bool {
		return splitOfFolder(name) != unsplit && isFolder(filepath.Join(l.dir, name, label))
	}
	if slices.ContainsFunc(l.folders, hasOwn) {
		return ""
	}
	if !o.separate && !o.labelFound && isFolder(label) {
		return label
	}
	// Those of a later part lie to it as the first part's do: in it, beside it, or beside those masks.
	paths := []string{l.path(filepath.Base(label)), filepath.Join(l.dir, "..", filepath.Base(label))}
	if isFolder(label) {
		paths = append(paths, filepath.Join(label, "..", filepath.Base(l.dir)))
	}
	for _, path := range paths {
		taken := slices.ContainsFunc([]string{label, l.dir, o.path}, func(other string) bool {
			return isSameFolder(path, other)
		})
		if o.masks != nil && isFolder(path) && !taken {
			return path
		}
	}
	return ""
}
