package data

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/go-qat/qat/internal/oracle"
)

const cleanCSV = "a,b,label\n1.5,-2,walk\n3,4.25,run\n5,6,walk\n"

func TestCSVAsPeopleSaveIt(t *testing.T) {
	replaced := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanCSV) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(replaced(",", "\t"))
	check(t, err)
	for name, content := range map[string]string{
		"clean":           cleanCSV,
		"byte-order mark": "\ufeff" + replaced("\n", "\r\n"),
		"UTF-16":          utf16,
		"bare returns":    replaced("\n", "\r"),
		"decimal commas":  "sep=;\n" + replaced(",", ";", ".", ",", "-", "−"),
		"spaces":          replaced(",", "   "),
		"padding":         replaced(",", " , ", "\n", ",,\n,,,,\n\n"),
		"titles":          "The 5\" sensor\nRecorded,2024-03-01\nRun 7,,\n\n" + cleanCSV,
		"joined":          replaced("5,6", "a,b,label\n5,6"),
		"numbered names":  replaced("a,b,l", "400,410,L"),
		"bookkeeping":     ",Time (s),a,who,b,label\n0,0.1,1.5,ann,-2,walk\n1,0.2,3,bo,4.25,run\n2,0.3,5,bo,6,walk",
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"d.csv": content})
			expect(t, showSet(t, "d.csv", Options{}), "[run walk] [x (2,)] [[1.5 -2 3 4.25 5 6]] [[1 0 1]] | none")
		})
	}
}

func TestCSV(t *testing.T) {
	const series = "v,label\n1,7\n2,7\n3,7\n4,8\n5,8\n6,9\n"
	const weighed = "v,Sample_Weight,label\n1,0.5,0\n2,3,0\n"
	for name, test := range map[string]struct {
		content string
		options Options
		want    string
	}{
		"no header":  {"1,2,x\n3,4,y\n", Options{Label: "3"}, "[x y] [x (2,)] [[1 2 3 4]] [[0 1]] | none"},
		"one column": {"v\n1\nTRUE\n", Options{}, "[] [x (1,)] [[1 1]] [] | none"},
		"columns": {
			cleanCSV, Options{Columns: []string{"b"}, Label: "A"},
			"[] [x (1,)] [[-2 4.25 6]] [[1.5 3 5]] | none",
		},
		"ordinal labels": {"v,label\n1,2nd\n2,1st\n", Options{}, "[1st 2nd] [x (1,)] [[1 2]] [[1 0]] | none"},
		"windows":        {series, Options{Window: 2}, "[] [x (2, 1)] [[1 2 4 5]] [[7 8]] | none"},
		"stride": {
			series, Options{Window: 2, Stride: 1},
			"[] [x (2, 1)] [[1 2 2 3 4 5]] [[7 7 8]] | none",
		},
		"regression": {
			"v,label\n1,.5\n2,1\n3,2\n4,3\n", Options{Window: 2},
			"[] [x (2, 1)] [[1 2 3 4]] [[1 3]] | none",
		},
		"no window": {series, Options{Stride: 2}, "error: a stride of 2 needs a window"},
		"few rows":  {series, Options{Window: 7}, "error: there are only 6"},
		"whole measurements": {
			series, Options{Window: 2, Regression: []bool{true}},
			"[] [x (2, 1)] [[1 2 3 4 5 6]] [[7 8 9]] | none",
		},
		"whole classes": {
			series, Options{Window: 3, Stride: 1, Regression: []bool{false}},
			"[] [x (3, 1)] [[1 2 3]] [[7]] | none",
		},
		"whole and unknown": {series, Options{Window: 3, Stride: 1}, "error: change within 3 of the 4 windows"},
		"unnamed number": {
			series, Options{Classes: []string{"a", "b"}},
			`error: line 2: want one of the classes ["a" "b"]`,
		},
		"named fraction": {"v,label\n1,0.5\n", Options{Classes: []string{"a", "b"}}, `error: got "0.5"`},
		"several labels": {
			cleanCSV, Options{Label: "label, a"},
			"[run walk] [x (1,)] [[-2 4.25 6]] [[1 0 1] [1.5 3 5]] | none",
		},
		"several texts": {
			"v,a,b\n1,p,s\n2,q,r\n", Options{Label: "a,b"},
			"[p q] [x (1,)] [[1 2]] [[0 1] [1 0]] | none",
		},
		"class and measurement": {
			"v,a,b\n1,0,5\n2,1,6\n3,1,7\n4,1,8", Options{Label: "a,b", Window: 2, Regression: []bool{false, true}},
			"[] [x (2, 1)] [[2 3]] [[1] [7]] | none",
		},
		"comma in a heading": {
			"v;speed, m/s\n1;2\n", Options{Label: "speed, m/s"},
			"[] [x (1,)] [[1]] [[2]] | none",
		},
		"one label missing":  {cleanCSV, Options{Label: "a,c"}, `error: no column "c"`},
		"weights":            {weighed, Options{}, "[] [x (1,)] [[1 2]] [[0 0]] weights [0.5 3] | none"},
		"weights of windows": {weighed, Options{Window: 2}, "[] [x (2, 1)] [[1 2]] [[0]] weights [3] | none"},
		"weights by choice": {
			weighed, Options{Columns: []string{"sample_weight"}},
			"[] [x (1,)] [[0.5 3]] [[0 0]] | none",
		},
		"negative weight": {
			weighed + "3,-1,0\n", Options{},
			`error: line 4, column "Sample_Weight": want a weight of 0 or more, got -1`,
		},
		"test file": {
			cleanCSV, Options{TestPath: "test.csv"},
			"[run walk] [x (2,)] [[1.5 -2 3 4.25 5 6]] [[1 0 1]] | [x (2,)] [[8 9]] [[1]]",
		},
		"validation file": {
			"a,b,label\n1,2,run\n3,4,walk", Options{ValidationPath: "test.csv"},
			"[run walk] [x (2,)] [[1 2 3 4]] [[0 1]] | none | [x (2,)] [[8 9]] [[1]]",
		},
		"test columns": {
			"a,c,label\n1,2,walk\n", Options{TestPath: "test.csv"},
			"error: want the columns of the training data",
		},
		"long window": {
			series, Options{Window: 4, Regression: []bool{false}},
			"error: needs 4 consecutive rows of one class",
		},
		"given classes": {
			cleanCSV, Options{Classes: []string{"walk", "sit", "run"}},
			"[walk sit run] [x (2,)] [[1.5 -2 3 4.25 5 6]] [[0 2 0]] | none",
		},
		"listed numbers": {
			"v,label\n1,7\n2,3\n", Options{Classes: []string{"7", "3"}},
			"[7 3] [x (1,)] [[1 2]] [[0 1]] | none",
		},
		"named numbers": {
			"v,label\n1,1\n2,0\n", Options{Classes: []string{"off", "on"}},
			"[off on] [x (1,)] [[1 2]] [[1 0]] | none",
		},
		"unlisted class": {cleanCSV, Options{Classes: []string{"walk"}}, `error: class "run" is not among`},
		"no such label":  {cleanCSV, Options{Label: "kind"}, `error: no column "kind" among ["a" "b" "label"]`},
		"missing value":  {cleanCSV + "1,,run\n", Options{}, `error: line 5, column "b": want a number`},
		"missing first":  {"NaN,NaN,1\n1,2,3\n", Options{}, `error: line 1, column "1"`},
		"missing label":  {cleanCSV + "1,2\n", Options{}, "error: line 5: want a label"},
		"extra cell":     {cleanCSV + "1,2,run,3\n", Options{}, "error: line 5: want 3 cells, got 4"},
		"open quote":     {cleanCSV + "1,2,\"run\n3,4,run\n", Options{}, "error: line 5"},
		"units":          {"a,b\n5%,1\n6%,2\n", Options{}, "error: no unit"},
		"thousands": {
			"a,b\n\"1,200\",3\n", Options{},
			`error: "1,200" on line 2 may be a fraction or thousands`,
		},
		"both marks":   {"a;b\n1,5;1.200\n", Options{}, "error: both points"},
		"spelling":     {cleanCSV + "1,2,Walk.\n", Options{}, `error: "walk" and "Walk." are nearly the same`},
		"stray word":   {series + "7,oops\n", Options{}, "error: line 8, label"},
		"totals":       {cleanCSV + "9,8,Total\n", Options{}, "error: row of totals"},
		"pandas names": {"0,1,2\n5,6,7\n", Options{}, "error: may be a header or data"},
		"empty":        {"", Options{}, "error: want rows of numbers"},
		"too wide":     {strings.Repeat("1,", maxColumns+1), Options{}, "error: want at most 262144 columns"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"d.csv": test.content, "test.csv": "label;B;a\nwalk;9;8\n"})
			expect(t, showSet(t, "d.csv", test.options), test.want)
			onDisk(t)
			expect(t, showSet(t, "d.csv", test.options), test.want)
		})
	}
}

// Each window is either in the set or counted in a note, and measurements lose none.
func TestWindowsAreAccountedFor(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 40 {
		content, label := "v,label\n"+strings.Repeat("1,0\n", 8), 0
		rows, window := 8+rng.IntN(60), 1+rng.IntN(8)
		for range rows - 8 {
			label += rng.IntN(4) / 3
			content += fmt.Sprintf("1,%d\n", label)
		}
		stride := 1 + rng.IntN(window)
		inFolder(t, map[string]string{"d.csv": content})
		all := (rows-window)/stride + 1
		for _, regression := range []bool{false, true} {
			set := open(t, "d.csv", Options{Window: window, Stride: stride, Regression: []bool{regression}})
			lost := all - set.Train.Len()
			noted := strings.Contains(fmt.Sprint(set.Notes), fmt.Sprintf("left out %d of %d", lost, all))
			if noted != (lost != 0) || regression && noted {
				t.Errorf("regression %v: %d of %d windows, with the notes %q",
					regression, set.Train.Len(), all, set.Notes)
			}
		}
	}
}

func TestColumnsOfOutputs(t *testing.T) {
	inFolder(t, map[string]string{"d.csv": "v,a,b,c\n1,2,3,4\n5,6,7,8\n"})
	s := open(t, "d.csv", Options{Label: "c,a,b"}).Train
	one, two := []int{1}, []int{2}
	for want, outputs := range map[string][]Field{
		"[[4 2 3 8 6 7]]":             {{Name: "p", Shape: []int{3}}},
		"[[4 8] [2 3 6 7]]":           {{Name: "p", Shape: one}, {Name: "q", Shape: two}},
		"[[4 8] [2 6] [3 7]]":         {{Name: "p", Shape: one}, {Name: "q", Shape: two}, {Name: "r", Shape: one}},
		"[[2 6] [3 7] [4 8]]":         {{Name: "a"}, {Name: "b"}, {Name: "c"}},
		"error: are not in the order": {{Name: "a"}, {Name: "q"}, {Name: "r"}},
		"error: want labels for 1":    {{Name: "p", Shape: two}},
	} {
		matched, err := MatchTargets(s, outputs)
		if err == nil {
			matched, err = MatchTargets(matched, outputs)
		}
		expect(t, strings.TrimPrefix(show(matched, err), "[x (1,)] [[1 5]] "), want)
	}
}

func TestFolderOfCSVFiles(t *testing.T) {
	inFolder(t, map[string]string{"train.csv": "v,class\n1,a\n2,b\n", "test.csv": "v,class\n3,b\n"})
	expect(t, showSet(t, ".", Options{}), "[a b] [x (1,)] [[1 2]] [[0 1]] | [x (1,)] [[3]] [[1]]")
}

func FuzzSheet(f *testing.F) {
	f.Add(cleanCSV)
	f.Add("title\r1;2,5\r3;4")
	f.Fuzz(func(t *testing.T, content string) {
		defer oracle.Frugal(t)()
		s, err := newSheet(strings.NewReader(content), new(opener).isLabel)
		for line := 0; err == nil; {
			var row record
			if row, err = s.next(); err == nil && row.line <= line {
				t.Fatalf("line %d follows line %d", row.line, line)
			}
			line = row.line
		}
	})
}
