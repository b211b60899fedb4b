package data

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A pairable is an image or a mask, with what pairs it with the other.
type pairable struct {
	path   string
	split  split
	folder string // below that of all the images, or masks, and of the split
	stem   string // its name without the extension, in lower case
}

// describeFiles describes the files under dir. If dir is not one split, its subfolders may name splits.
func describeFiles(dir string, s split, paths []string) []pairable {
	files := make([]pairable, len(paths))
	for i, path := range paths {
		folder, _ := filepath.Rel(dir, filepath.Dir(path)) // path begins with dir
		f := pairable{path, s, filepath.ToSlash(folder), stem(path)}
		top, rest, _ := strings.Cut(f.folder, "/")
		kind, named := kindOfFolder(top)
		if s == unsplit && named != unsplit && kind != otherFolder {
			f.split, f.folder = named, cmp.Or(rest, ".")
		}
		files[i] = f
	}
	return files
}

// stem returns a file's name without the extensions of images, in lower case.
func stem(path string) string {
	name := strings.ToLower(filepath.Base(path))
	for hasExtension(name, imageExtensions) || hasExtension(name, foreignExtensions) {
		name = strings.TrimSuffix(name, filepath.Ext(name))
	}
	return name
}

var (
	affixWords = `(` + imageWords + `|` + maskWords + `)`
	// affixPattern finds the words that tell an image's name from its mask's, as in img_7 and 7_mask.
	affixPattern = regexp.MustCompile(`^` + affixWords + `([-_. ]+|(?P<digit>\d))|` +
		`([-_. ]+(` + affixWords + `|labelids|labeltrainids|sat|l|m))+$`)
)

func (f pairable) bareStem() string { return affixPattern.ReplaceAllString(f.stem, "${digit}") }

// pairingKeys are the ways in which an image and its mask may be named alike, from the strictest.
var pairingKeys = []func(pairable) string{
	func(f pairable) string { return fmt.Sprint(f.split, "/", f.folder, "/", f.stem) },
	func(f pairable) string { return fmt.Sprint(f.split, "/", f.folder, "/", f.bareStem()) },
	func(f pairable) string { return fmt.Sprint(f.split, "/", f.stem) },
	func(f pairable) string { return fmt.Sprint(f.split, "/", f.bareStem()) },
	func(f pairable) string { return f.stem },
	pairable.bareStem,
}

func byKey(files []pairable, key func(pairable) string) map[string][]string {
	paths := map[string][]string{}
	for _, f := range files {
		k := key(f)
		paths[k] = append(paths[k], f.path)
	}
	return paths
}

// bestKey returns the first of the keys that pairs the most images with masks unambiguously, and
// the number of those images.
func bestKey(pictures, masks []pairable) (best func(pairable) string, most int) {
	best = pairingKeys[0]
	for _, key := range pairingKeys {
		maskPaths, n := byKey(masks, key), 0
		for k, paths := range byKey(pictures, key) {
			if len(paths) == 1 && maskPaths[k] != nil {
				n++
			}
		}
		if n > most {
			best, most = key, n
		}
		if most == len(pictures) {
			break
		}
	}
	return best, most
}

// maskSuffix ends the stem of a mask that lies among the images.
var maskSuffix = regexp.MustCompile(`[-_.](mask|seg|segmentation|label|gt)$`)

// siftMasks divides the files of one folder into images and masks, if some are named as a.png and a_mask.png are.
func siftMasks(paths []string) (pictures, masks []string) {
	names := map[string]bool{}
	for _, path := range paths {
		if maskSuffix.MatchString(stem(path)) {
			masks = append(masks, path)
			names[filepath.Join(filepath.Dir(path), maskSuffix.ReplaceAllString(stem(path), ""))] = true
		} else {
			pictures = append(pictures, path)
		}
	}
	if masks == nil || !slices.ContainsFunc(pictures, func(path string) bool {
		return names[filepath.Join(filepath.Dir(path), stem(path))]
	}) {
		return paths, nil
	}
	return pictures, masks
}

// openMasked opens the images of a layout with their masks.
func (o *opener) openMasked(l layout) (parts, error) {
	gather := func(dirs, except []string) (files []pairable, err error) {
		for _, dir := range dirs {
			paths, err := imagesUnder(dir, except...)
			if err != nil {
				return nil, err
			}
			s := splitOfFolder(dir)
			if dir == l.dir {
				s = unsplit
			}
			files = append(files, describeFiles(dir, s, paths)...)
		}
		if files == nil {
			return nil, fmt.Errorf("%s has no images; want %s files", dirs[0], imageFormats)
		}
		return files, nil
	}
	pictures, err := gather(l.images, l.masks)
	if err != nil {
		return parts{}, err
	}
	masks, err := gather(l.masks, nil)
	if err != nil {
		return parts{}, err
	}
	if l.images[0] != l.dir {
		o.noteUnused(l.listing, slices.Concat(l.images, l.masks))
	}
	return o.pairMasks(pictures, masks)
}

// pairMasks gives each image its mask. A test or validation split may have none at all.
func (o *opener) pairMasks(pictures, masks []pairable) (parts, error) {
	key, paired := bestKey(pictures, masks)
	picturePaths, maskPaths := byKey(pictures, key), byKey(masks, key)
	var bySplit [splitCount]images
	var lacking [splitCount][]string
	for _, f := range pictures {
		s, k := &bySplit[f.split], key(f)
		s.paths = append(s.paths, f.path)
		switch found := maskPaths[k]; {
		case found == nil:
			lacking[f.split] = append(lacking[f.split], f.path)
		case len(found) > 1:
			return parts{}, fmt.Errorf("%s has two masks, %s and %s; "+
				"give a folder with one for each image as the label",
				f.path, found[0], found[1])
		case len(picturePaths[k]) > 1:
			return parts{}, fmt.Errorf("%s is the mask of two images, %s and %s",
				found[0], picturePaths[k][0], picturePaths[k][1])
		default:
			s.masks = append(s.masks, found[0])
		}
	}
	rule := "an image and its mask have the same name, but for an ending such as _mask"
	if paired == 0 {
		rule += "; if the folders are classes, name the classes"
	}
	for s, paths := range lacking {
		if paths != nil && (bySplit[s].masks != nil || split(s) == unsplit || split(s) == training) {
			return parts{}, fmt.Errorf("%s has no mask (%d of %d images have none); %s",
				paths[0], len(paths), len(bySplit[s].paths), rule)
		} else if paths != nil {
			o.notef("the images in %s have no masks", filepath.Dir(paths[0]))
		}
	}
	i := slices.IndexFunc(masks, func(f pairable) bool { return picturePaths[key(f)] == nil })
	if i >= 0 {
		return parts{}, fmt.Errorf("%s is the mask of no image; %s", masks[i].path, rule)
	}
	if bySplit[training].paths != nil && bySplit[unsplit].paths != nil {
		return parts{}, fmt.Errorf("%s is in no split, though other images are", bySplit[unsplit].paths[0])
	}
	if o.masks == nil {
		o.masks = new(maskCoding)
	}
	return openSplits(func(s split) (Source, error) {
		source := bySplit[s]
		if source.paths == nil {
			return nil, nil
		}
		source.coding = o.masks
		if source.masks != nil {
			o.masks.pictures = append(o.masks.pictures, source.paths...)
			o.masks.masks = append(o.masks.masks, source.masks...)
		}
		return o.newImages(source)
	})
}
