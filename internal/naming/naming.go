package naming

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	nonWord   = regexp.MustCompile(`^.*[>.]|\W+`)
	wordStart = regexp.MustCompile(`(.)([A-Z][a-z]+)`)
	caseStep  = regexp.MustCompile(`([a-z])([A-Z])`)
)

// SnakeCase spells a class as Keras does in names: "ReLU" is "re_lu".
func SnakeCase(class string) string {
	name := wordStart.ReplaceAllString(nonWord.ReplaceAllString(class, ""), "${1}_$2")
	return strings.ToLower(caseStep.ReplaceAllString(name, "${1}_$2"))
}

// Numbered returns the name of the nth layer of a kind: "dense", "dense_1" and so on.
func Numbered(stem string, n int) string {
	if n == 0 {
		return stem
	}
	return fmt.Sprintf("%s_%d", stem, n)
}
