package data

import (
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
	for name, test := range map[string]struct {
		content string
		options Options
		want    string
	}{
		"no header":       {"1,2,x\n3,4,y\n", Options{Label: "3"}, "[x y] [x (2,)] [[1 2 3 4]] [[0 1]] | none"},
		"one column":      {"v\n1\nTRUE\n", Options{}, "[] [x (1,)] [[1 1]] [] | none"},
		"columns":         {cleanCSV, Options{Columns: []string{"b"}, Label: "A"}, "[] [x (1,)] [[-2 4.25 6]] [[1.5 3 5]] | none"},
		"ordinal labels":  {"v,label\n1,2nd\n2,1st\n", Options{}, "[1st 2nd] [x (1,)] [[1 2]] [[1 0]] | none"},
		"windows":         {series, Options{Window: 2}, "[] [x (2, 1)] [[1 2 4 5]] [[7 8]] | none"},
		"stride":          {series, Options{Window: 2, Stride: 1}, "[] [x (2, 1)] [[1 2 2 3 4 5]] [[7 7 8]] | none"},
		"regression":      {"v,label\n1,.5\n2,1\n3,2\n4,3\n", Options{Window: 2}, "[] [x (2, 1)] [[1 2 3 4]] [[1 3]] | none"},
		"test file":       {cleanCSV, Options{TestPath: "test.csv"}, "[run walk] [x (2,)] [[1.5 -2 3 4.25 5 6]] [[1 0 1]] | [x (2,)] [[8 9]] [[1]]"},
		"validation file": {"a,b,label\n1,2,run\n3,4,walk", Options{ValidationPath: "test.csv"}, "[run walk] [x (2,)] [[1 2 3 4]] [[0 1]] | none | [x (2,)] [[8 9]] [[1]]"},
		"test columns":    {"a,c,label\n1,2,walk\n", Options{TestPath: "test.csv"}, "error: want the columns of the training data"},
		"long window":     {series, Options{Window: 4}, "error: needs 4 consecutive rows"},
		"given classes":   {cleanCSV, Options{Classes: []string{"walk", "sit", "run"}}, "[walk sit run] [x (2,)] [[1.5 -2 3 4.25 5 6]] [[0 2 0]] | none"},
		"listed numbers":  {"v,label\n1,7\n2,3\n", Options{Classes: []string{"7", "3"}}, "[7 3] [x (1,)] [[1 2]] [[0 1]] | none"},
		"named numbers":   {"v,label\n1,1\n2,0\n", Options{Classes: []string{"off", "on"}}, "[off on] [x (1,)] [[1 2]] [[1 0]] | none"},
		"unlisted class":  {cleanCSV, Options{Classes: []string{"walk"}}, `error: class "run" is not among`},
		"no such label":   {cleanCSV, Options{Label: "kind"}, `error: no column "kind" among ["a" "b" "label"]`},
		"missing value":   {cleanCSV + "1,,run\n", Options{}, `error: line 5, column "b": want a number`},
		"missing first":   {"NaN,NaN,1\n1,2,3\n", Options{}, `error: line 1, column "1"`},
		"missing label":   {cleanCSV + "1,2\n", Options{}, "error: line 5: want a label"},
		"extra cell":      {cleanCSV + "1,2,run,3\n", Options{}, "error: line 5: want 3 cells, got 4"},
		"open quote":      {cleanCSV + "1,2,\"run\n3,4,run\n", Options{}, "error: line 5"},
		"units":           {"a,b\n5%,1\n6%,2\n", Options{}, "error: no unit"},
		"thousands":       {"a,b\n\"1,200\",3\n", Options{}, `error: "1,200" on line 2 may be a fraction or thousands`},
		"both marks":      {"a;b\n1,5;1.200\n", Options{}, "error: both points"},
		"spelling":        {cleanCSV + "1,2,Walk.\n", Options{}, `error: "walk" and "Walk." are nearly the same`},
		"stray word":      {series + "7,oops\n", Options{}, "error: line 8, label"},
		"totals":          {cleanCSV + "9,8,Total\n", Options{}, "error: row of totals"},
		"pandas names":    {"0,1,2\n5,6,7\n", Options{}, "error: may be a header or data"},
		"empty":           {"", Options{}, "error: want rows of numbers"},
		"too wide":        {strings.Repeat("1,", maxColumns+1), Options{}, "error: want at most 262144 columns"},
	} {
		t.Run(name, func(t *testing.T) {
			inFolder(t, map[string]string{"d.csv": test.content, "test.csv": "label;B;a\nwalk;9;8\n"})
			expect(t, showSet(t, "d.csv", test.options), test.want)
			onDisk(t)
			expect(t, showSet(t, "d.csv", test.options), test.want)
		})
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
