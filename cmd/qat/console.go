package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/go-qat/qat/train"
)

// A console is where a command prints, with the flags that all commands share.
type console struct {
	stdout, stderr io.Writer
	json           bool
	threads        int
	seed           uint64

	team    train.Team // nil unless this process is one of several ranks
	started bool       // the command line has been accepted
	lost    error      // why a result could not be printed
	bar     *progressbar.ProgressBar
}

// leads reports whether this is the process that prints and writes.
func (c *console) leads() bool { return c.team == nil || c.team.Rank() == 0 }

// resultf prints a line of the result. Under --json it counts as progress.
func (c *console) resultf(format string, args ...any) {
	if c.json {
		c.progressf(format, args...)
		return
	}
	c.endProgress()
	_, err := fmt.Fprintf(c.stdout, format+"\n", args...)
	c.lost = cmp.Or(c.lost, err)
}

// progressf prints a line that is not part of the result.
func (c *console) progressf(format string, args ...any) {
	c.endProgress()
	_, _ = fmt.Fprintf(c.stderr, format+"\n", args...) // there is nowhere left to report a failure
}

func (c *console) note(notes ...string) {
	for _, note := range notes {
		c.progressf("note: %s", note)
	}
}

// finish prints the result's object, under --json.
func (c *console) finish(object any) error {
	if !c.json {
		return nil
	}
	c.endProgress()
	return json.NewEncoder(c.stdout).Encode(object)
}

// lineInterval is the time between lines of progress where there is no terminal.
const lineInterval = 10 * time.Second

// progress returns a function that shows how far a piece of work has come: as a
// bar on a terminal, and otherwise as a plain line now and then.
func (c *console) progress() func(label string, done, total int) {
	file, ok := c.stderr.(*os.File)
	terminal := ok && term.IsTerminal(int(file.Fd()))
	start, last, first := time.Now(), time.Now(), -1
	return func(label string, done, total int) {
		if first < 0 {
			start, first = time.Now(), done
		}
		if !terminal && time.Since(last) < lineInterval || time.Since(last) < time.Second/10 || done == first {
			return
		}
		last = time.Now()
		left := time.Duration(float64(time.Since(start)) * float64(total-done) / float64(done-first)).Round(time.Second)
		if !terminal {
			c.progressf("%s: %d%%, %v left", label, 100*done/total, left)
			return
		}
		if c.bar == nil || c.bar.GetMax() != total {
			c.endProgress()
			c.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(c.stderr), progressbar.OptionSetWidth(24),
				progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false))
		}
		c.bar.Describe(fmt.Sprintf("%s, %v left", label, left))
		_ = c.bar.Set(done) // the work matters more than its picture
	}
}

// stages is progress for work in stages, each of which gets a bar of its own.
func (c *console) stages() func(stage string, done, total int) {
	var show func(string, int, int)
	current, reached := "", 0
	return func(stage string, done, total int) {
		if stage != current || done < reached {
			c.endProgress()
			current, show = stage, c.progress()
		}
		reached = done
		show(stage, done, total)
	}
}

// endProgress takes any bar off the terminal.
func (c *console) endProgress() {
	if c.bar != nil {
		_ = c.bar.Clear() // as above
		c.bar = nil
	}
}

// table prints lines of cells between tabs in columns.
func (c *console) table(rows string) {
	var table strings.Builder
	aligner := tabwriter.NewWriter(&table, 0, 0, 2, ' ', 0)
	_, _ = aligner.Write([]byte(rows)) // a strings.Builder does not fail
	_ = aligner.Flush()
	for line := range strings.Lines(table.String()) {
		c.resultf("%s", strings.TrimRight(line, " \n"))
	}
}

func bytesText(n int) string { return humanize.IBytes(uint64(n)) }

func countText(n int) string { return humanize.Comma(int64(n)) }

func shapeText(shape []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(shape), "[]"), " ", "x")
}

// nameText keeps a name from a file on its line, and away from the terminal's controls.
func nameText(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
