package main

import (
	"fmt"
	"log"
	"math"
	"strings"
)

// A figure is the best that any peer did.
type figure struct {
	peer  string
	value float64
}

// A table sets our figures for each network beside the best peer's, in Markdown.
type table struct {
	title         string
	columns       []string
	lowerIsBetter bool
	rows          []string
	logRatios     []float64 // summed over the rows
}

func newTable(title string, columns ...string) *table {
	return &table{title: title, columns: columns, logRatios: make([]float64, len(columns))}
}

func (t *table) add(network string, best figure, ours ...float64) {
	row := fmt.Sprintf("| %s | %s | %s |", network, best.peer, digits(best.value))
	for i, value := range ours {
		ratio := value / best.value
		if t.lowerIsBetter {
			ratio = 1 / ratio
		}
		row += fmt.Sprintf(" %s | %.2f× |", digits(value), ratio)
		t.logRatios[i] += math.Log(ratio)
	}
	log.Print(t.title, " ", row)
	t.rows = append(t.rows, row)
}

func digits(v float64) string {
	return fmt.Sprintf("%.*f", max(2-int(math.Floor(math.Log10(v))), 0), v)
}

func (t *table) String() string {
	if len(t.rows) == 0 {
		return ""
	}
	header, rule, means := "| Network | Best peer | Its figure |", "|---|---|--:|", "| geometric mean | | |"
	for i, column := range t.columns {
		header, rule = header+" qat, "+column+" | Gain |", rule+"--:|--:|"
		means += fmt.Sprintf(" | %.2f× |", math.Exp(t.logRatios[i]/float64(len(t.rows))))
	}
	return fmt.Sprintf("\n### %s\n\n%s\n%s\n%s\n%s\n", t.title, header, rule, strings.Join(t.rows, "\n"), means)
}
