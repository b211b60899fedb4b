package data

import (
	"regexp"
	"slices"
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
	joinedPattern = regexp.MustCompile(`(?i)^([xy]\d*)?(train|test|val|valid)([xy]\d*)?$`)
)

// cutSplit takes the word that names a split out of name, as "train" out of "X_train".
func cutSplit(name string) (rest string, s split) {
	if m := joinedPattern.FindStringSubmatch(name); m != nil {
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
	unknownRole    role = iota
	numberedInput       // x, x0, x1
	namedInput          // images, x_audio
	numberedTarget      // y, y0, y1
	namedTarget         // labels, y_age
)

func (r role) isInput() bool { return r == numberedInput || r == namedInput }

var rolePatterns = [...]*regexp.Regexp{
	numberedInput:  regexp.MustCompile(`(?i)^(x_?\d*|arr_0|)$`),
	namedInput:     regexp.MustCompile(`(?i)^x_|(^|[-_])(images?|imgs?|data|features?|inputs?|samples?|xs)$`),
	numberedTarget: regexp.MustCompile(`(?i)^(y_?\d*|arr_1)$`),
	namedTarget:    regexp.MustCompile(`(?i)^y_|(^|[-_])(labels?|targets?|outputs?|ys)$`),
}

func roleOf(name string) role {
	for r := numberedInput; r <= namedTarget; r++ {
		if rolePatterns[r].MatchString(name) {
			return r
		}
	}
	return unknownRole
}
