package keras

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-qat/qat/layers"
)

// vocabularyAsset is the file of an archive, in its layer's folder, that has the tokens which a lookup adapted to.
const vocabularyAsset = "vocabulary.txt"

// setVocabularies gives each lookup whose config has no tokens those of its asset.
func (f layout) setVocabularies(n *layers.Network, assets map[string][]byte) error {
	lookups := map[string]*layers.IntegerLookup{}
	f.walkFolders(n, func(folder string, l layers.Layer) {
		if lookup, ok := l.(*layers.IntegerLookup); ok && lookup.Vocabulary == nil {
			lookups[folder+"/"+vocabularyAsset] = lookup
		}
	})
	assets = renumber(assets)
	for name, lookup := range renumber(lookups) {
		for field := range strings.FieldsSeq(string(assets[name])) {
			token, err := strconv.Atoi(field)
			if err != nil {
				return fmt.Errorf("layer %q: want whole numbers in its vocabulary, got %.20q", lookup.Name, field)
			}
			lookup.Vocabulary = append(lookup.Vocabulary, token)
		}
	}
	return nil
}
