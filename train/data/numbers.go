package data

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

var (
	// numericPattern also matches numbers that we refuse, such as "$1,200" and
	// "5 kg", so that their column is reported and not taken for text.
	numericPattern = regexp.MustCompile(`(?i)^([^\pL\pN]*\pN[\pN.,'’\pZ]*(e[-+]?\d+)?\D{0,5}|true|false)$`)
	// groupedPattern matches a number whose one mark may separate thousands.
	groupedPattern = regexp.MustCompile(`^[-+]?[1-9]\d{0,2}[.,]\d{3}$`)
	missingPattern = regexp.MustCompile(`(?i)^(|-|\?|#.*[!?]|#?n/?a|nan|null|none|[-+]?inf)$`)
)

func isNumeric(cell string) bool { return numericPattern.MatchString(cell) }

// A numberParser reads the numbers of one file, whose decimal mark may be a
// point or a comma.
type numberParser struct {
	point, comma mark
}

// A mark remembers how a point or a comma has been used.
type mark struct {
	example string // the first use, with its line
	decimal bool   // some use cannot be a separator of thousands
}

func (m *mark) note(cell string, line int) {
	if m.example == "" {
		m.example = fmt.Sprintf("%q on line %d", cell, line)
	}
	m.decimal = m.decimal || !groupedPattern.MatchString(cell)
}

// parse reads a cell, taking either mark as decimal. Call check when all are read.
func (p *numberParser) parse(cell string, line int) (float32, error) {
	v, err := strconv.ParseFloat(cell, 32)
	if err != nil {
		v, err = strconv.ParseFloat(strings.Replace(strings.Replace(cell, ",", ".", 1), "−", "-", 1), 32)
	}
	switch {
	case err == nil && !notFinite(float32(v)) && !strings.Contains(cell, "_"):
		if strings.Contains(cell, ".") {
			p.point.note(cell, line)
		} else if strings.Contains(cell, ",") {
			p.comma.note(cell, line)
		}
		return float32(v), nil
	case strings.EqualFold(cell, "true"):
		return 1, nil
	case strings.EqualFold(cell, "false"):
		return 0, nil
	case missingPattern.MatchString(cell):
		return 0, fmt.Errorf("want a number, got %q; fill in or remove missing values", cell)
	}
	return 0, fmt.Errorf("want a finite number with no unit or thousands separator, got %.40q", cell)
}

// check returns an error if a mark that parse took as decimal may not be.
func (p *numberParser) check(delimiter rune) error {
	const fix = "save the file with one decimal mark and no thousands separators"
	if p.point.example != "" && p.comma.example != "" {
		return fmt.Errorf("numbers have both points (%s) and commas (%s); %s", p.point.example, p.comma.example, fix)
	}
	// Semicolons separate cells where the comma is the usual decimal mark.
	unusual := p.comma
	if delimiter == ';' {
		unusual = p.point
	}
	if unusual.example != "" && !unusual.decimal {
		return fmt.Errorf("%s may be a fraction or thousands; "+
			"save the file with commas between cells, decimal points and no thousands separators", unusual.example)
	}
	return nil
}
