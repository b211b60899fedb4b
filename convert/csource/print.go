package csource

import (
	"embed"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/go-qat/qat/integer"
)

//go:embed templates/*.tmpl
var templates embed.FS

// A printer fills in the templates for one file, and prints each kernel once.
type printer struct {
	templates *template.Template
	printed   map[string]bool
	arrays    map[arrayKind][]definedArray
	sizeOnly  bool // count the arrays without printing them
}

func newPrinter(f *file, sizeOnly bool) printer {
	p := printer{printed: map[string]bool{}, arrays: map[arrayKind][]definedArray{}, sizeOnly: sizeOnly}
	p.templates = template.Must(template.New("").Funcs(template.FuncMap{
		"file":         func() *file { return f },
		"paths":        func(kernel string, data any) string { return f.paths(kernel, data) },
		"storage":      func() storage { return f.storage },
		"need":         func(name string, t ...fmt.Stringer) string { f.need(name, t...); return "" },
		"pooling":      func(name string, t integer.Type) any { return map[string]any{"Name": name, "Type": t} },
		"lanes":        func() int { return lanes },
		"chunk":        func() int { return chunk },
		"chunkFilters": func() int { return chunkFilters },
		"wide":         wideType,
		"sum":          func(t integer.Type) cType { return cType{bytes: min(4*t.Bytes(), 8)} },
		"newtonStart":  func() int { return integer.NewtonStart },
		"newtonSteps":  func() int { return integer.NewtonSteps },
		"quote":        quote,
		"literal":      literal,
		"join":         func(values []int) string { return join(values, ", ") },
	}).ParseFS(templates, "templates/*.tmpl"))
	return p
}

func (p printer) render(name string, data any) string {
	var text strings.Builder
	if err := p.templates.ExecuteTemplate(&text, name, data); err != nil {
		panic(err) // the templates are ours, and their data is valid
	}
	return text.String()
}

// need prints a kernel after those that it needs, and returns its name in C.
// A kernel that depends on the type of its codes is given one.
func (f *file) need(name string, t ...fmt.Stringer) string {
	id, data := name, any(nil)
	if len(t) > 0 {
		id, data = fmt.Sprint(name, "_", t[0]), t[0]
	}
	if !f.printed[id] {
		f.printed[id] = true
		f.Kernels.WriteString(f.render(name, data))
	}
	return id
}

func (f *file) define(format string, args ...any) { fmt.Fprintf(f.Definitions, format, args...) }

type number interface {
	int | int8 | uint8 | int16 | int32 | int64
}

// A cType is one of the integer types of stdint.h.
type cType struct {
	bytes    int
	unsigned bool
}

var byteType = cType{1, true}

func codeType(t integer.Type) cType { return cType{bytes: t.Bytes()} }

// wideType holds a code less its zero point.
func wideType(t integer.Type) cType { return codeType(min(t+1, integer.Int32)) }

func (t cType) String() string {
	if t.unsigned {
		return fmt.Sprintf("uint%d_t", 8*t.bytes)
	}
	return fmt.Sprintf("int%d_t", 8*t.bytes)
}

// narrowest returns the smallest type that holds the values. It is unsigned
// only below 32 bits, so that it converts to int32_t or int64_t without loss.
func narrowest[T number](values []T) cType {
	values = append(slices.Clip(values), 0)
	lo, hi := int64(slices.Min(values)), int64(slices.Max(values))
	for bytes := 1; bytes <= 4; bytes *= 2 {
		half := int64(1) << (8*bytes - 1)
		if lo >= -half && hi < half {
			return cType{bytes, false}
		}
		if lo == 0 && hi < 2*half && hi <= math.MaxUint16 {
			return cType{bytes, true}
		}
	}
	return cType{bytes: 8}
}

func join[T number](values []T, separator string) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprintf("%d", values), "[]"), " ", separator)
}

func dimensions(shape []int) string { return join(shape, "x") }

func opName(l *integer.Layer) string { return strings.TrimPrefix(fmt.Sprintf("%T", l.Op), "*integer.") }

var commentEscapes = strings.NewReplacer("*", `\x2a`, "?", `\x3f`)

// quote makes a name safe inside a comment: it cannot end the comment or the
// line, open another comment, or form a trigraph.
func quote(name string) string { return commentEscapes.Replace(strconv.QuoteToASCII(name)) }

// literal returns a C string with the bytes of text. Octal escapes have three
// digits, so that they cannot run on into the next character.
func literal(text string) string {
	c := []byte{'"'}
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || strings.ContainsRune(`"\?`, rune(b)) {
			c = fmt.Appendf(c, `\%03o`, b)
		} else {
			c = append(c, b)
		}
	}
	return string(append(c, '"'))
}

var (
	notIncludable = regexp.MustCompile(`["\\/\p{Cc}]|\?\?`)
	notIdentifier = regexp.MustCompile(`[^A-Za-z0-9_]`)
)

// identifier returns the start of the C names for files with this base name.
func identifier(name string) (string, error) {
	bad := notIncludable.FindString(name)
	if bad != "" {
		return "", fmt.Errorf("want a file name that C can include, got %q, which holds %q", name, bad)
	}
	id := notIdentifier.ReplaceAllString(name, "_")
	if id[0] == '_' || id[0] <= '9' {
		id = "model_" + strings.TrimLeft(id, "_")
	}
	return id, nil
}
