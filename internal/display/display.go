package display

import (
	"html"
	"strconv"
	"strings"
	"text/tabwriter"
)

// A Table is rows of cells, of which the first has the headings.
type Table [][]string

// String returns the table in aligned columns, with control characters escaped.
func (t Table) String() string {
	var aligned, text strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range t {
		for _, cell := range row {
			_, _ = w.Write([]byte(Escape(cell) + "\t")) // a strings.Builder does not fail
		}
		_, _ = w.Write([]byte("\n"))
	}
	_ = w.Flush()
	for line := range strings.Lines(aligned.String()) {
		text.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return text.String()
}

// HTML returns the table as an element with a caption.
func (t Table) HTML(caption string) string {
	var b strings.Builder
	b.WriteString(`<table><caption style="white-space:nowrap">` + html.EscapeString(caption) + "</caption>")
	tag := "th>"
	for _, row := range t {
		b.WriteString("<tr>")
		for _, cell := range row {
			b.WriteString("<" + tag + html.EscapeString(cell) + "</" + tag)
		}
		b.WriteString("</tr>")
		tag = "td>"
	}
	return b.String() + "</table>"
}

// Escape keeps a name from a file on its line, and away from a terminal's controls.
func Escape(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
