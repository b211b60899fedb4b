package oracle

import (
	"os"
	"strings"
	"testing"
)

// CheckTable compares a table in a page of docs/ with the one that the code gives,
// which starts with the same line. With update it rewrites the page instead.
func CheckTable(t testing.TB, page, table string, update bool) {
	t.Helper()
	path := Root("docs", page)
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	header, _, _ := strings.Cut(table, "\n")
	before, rest, found := strings.Cut(string(text), header+"\n")
	_, after, _ := strings.Cut(rest, "\n\n")
	want := before + table + "\n" + after
	switch {
	case !found:
		t.Errorf("docs/%s has no table that starts with %q", page, header)
	case update:
		if err := os.WriteFile(path, []byte(want), 0o600); err != nil {
			t.Error(err)
		}
	case want != string(text):
		t.Errorf("a table in docs/%s is out of date: run this test with -update", page)
	}
}
