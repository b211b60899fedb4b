package train

import (
	"bytes"
	"encoding/csv"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/moby/sys/atomicwriter"
)

// CSVLogger returns a callback that keeps a table at path, with a row for each
// epoch: its number, its loss, and each validation metric after "val_". It
// replaces the file, and a resumed run writes its earlier epochs again.
func CSVLogger(path string) Callback {
	return func(p *Progress) error {
		epochs := p.History.Epochs
		switch {
		case p.First || p.Finished != nil && len(epochs) == 1: // which names the metrics
			return atomicwriter.WriteFile(path, table(epochs, 0), 0o644)
		case p.Finished != nil:
			return appendTo(path, table(epochs, len(epochs)-1))
		}
		return nil
	}
}

// table returns the rows of the epochs from first on, with a header if that is all.
func table(epochs []Epoch, first int) []byte {
	var metrics []string
	if len(epochs) > 0 {
		metrics = slices.Sorted(maps.Keys(epochs[0].Validation))
	}
	var rows [][]string
	if first == 0 {
		header := []string{"epoch", "loss"}
		for _, name := range metrics {
			header = append(header, "val_"+name)
		}
		rows = append(rows, header)
	}
	number := func(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }
	for i, e := range epochs[first:] {
		row := []string{strconv.Itoa(first + i + 1), number(e.Loss)}
		for _, name := range metrics {
			row = append(row, number(e.Validation[name]))
		}
		rows = append(rows, row)
	}
	var b bytes.Buffer
	_ = csv.NewWriter(&b).WriteAll(rows) // a buffer cannot fail
	return b.Bytes()
}

// appendTo keeps no file open, since a callback is not told of a run's end.
func appendTo(path string, record []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(record)
	return errors.Join(err, f.Close())
}
