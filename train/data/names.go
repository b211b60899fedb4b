package data

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A split is the part of a data set that an array, file or folder is named for.
type split int

const (
	unsplit split = iota
	training
	validation
	testSplit
	splitCount
)

var splitWords = map[string]split{
	"train": training, "training": training,
	"val": validation, "valid": validation, "validation": validation, "dev": validation, "eval": validation,
	"test": testSplit, "testing": testSplit, "t10k": testSplit,
}

var (
	wordPattern = regexp.MustCompile(`[^-_. ]+`)
	// joinedPattern finds a split written against its x or y, as in trainX and ytest.
	joinedPattern = regexp.MustCompile(`(?i)^([xy]\d*|w)?(train|test|val|valid)([xy]\d*|w)?$`)
)

// cutSplit takes the word that names a split out of name, as "train" out of "X_train".
func cutSplit(name string) (rest string, s split) {
	m := joinedPattern.FindStringSubmatch(name)
	if m != nil {
		return m[1] + m[3], splitWords[strings.ToLower(m[2])]
	}
	words := wordPattern.FindAllStringIndex(name, -1)
	for _, w := range slices.Backward(words) {
		if s, ok := splitWords[strings.ToLower(name[w[0]:w[1]])]; ok {
			if w[0] == 0 {
				return name[min(w[1]+1, len(name)):], s
			}
			return name[:w[0]-1] + name[w[1]:], s
		}
	}
	return name, unsplit
}

// A role is what an array's name, without its split, says about it.
type role int

const (
	unknownRole      role = iota
	numberedInput         // x, x0, x1
	namedInput            // images, x_audio
	numberedTarget        // y, y0, y1
	namedTarget           // labels, y_age
	sampleWeights         // sample_weight
	someWeights           // w, weights: of the samples if there is one for each
	recordingNumbers      // recording
)

func (r role) isInput() bool { return r == numberedInput || r == namedInput }

var rolePatterns = [...]*regexp.Regexp{
	numberedInput:    regexp.MustCompile(`(?i)^(x_?\d*|arr_0|)$`),
	namedInput:       regexp.MustCompile(`(?i)^x_|(^|[-_])(images?|imgs?|data|features?|inputs?|samples?|xs)$`),
	numberedTarget:   regexp.MustCompile(`(?i)^(y_?\d*|arr_1)$`),
	namedTarget:      regexp.MustCompile(`(?i)^y_|(^|[-_])(labels?|targets?|outputs?|ys)$`),
	sampleWeights:    regexp.MustCompile(`(?i)(^|[-_])samples?[-_ ]?weights?($|[-_])`),
	someWeights:      regexp.MustCompile(`(?i)^(s?w|weights)$`),
	recordingNumbers: regexp.MustCompile(`(?i)^recording$`),
}

func roleOf(name string) role {
	for _, r := range []role{
		recordingNumbers, sampleWeights, someWeights, numberedInput, namedInput, numberedTarget, namedTarget,
	} {
		if rolePatterns[r].MatchString(name) {
			return r
		}
	}
	return unknownRole
}

// numberOf returns the number that ends a name such as y_2, or -1.
func numberOf(name string) int {
	n, err := strconv.Atoi(name[len(strings.TrimRight(name, "0123456789")):])
	if err != nil {
		return -1
	}
	return n
}

// indexOf returns the place in names of the one that is called name, perhaps behind prefix, or -1.
func indexOf(names []string, prefix, name string) int {
	i := slices.Index(names, name)
	if i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(s string) bool {
		return strings.EqualFold(s, name) || strings.EqualFold(s, prefix+name)
	})
}

// cutList returns the items of a list such as "a, b".
func cutList(list string) []string {
	items := strings.Split(list, ",")
	for i, item := range items {
		items[i] = strings.TrimSpace(item)
	}
	return items
}
