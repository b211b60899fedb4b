package report_test

import (
	"html"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/layers"
	"github.com/go-qat/qat/quantizers"
	"github.com/go-qat/qat/report"
)

// markup is a name that would be elements if it were not escaped.
const markup = `</script></title></svg>"><u id=planted>&amp; {{.}} %s`

func reportWithMarkup(t *testing.T) *report.Report {
	x, y := noise(64, 4), noise(64)
	for i := range y.Float32s() {
		y.Float32s()[i] = float32(i % 3)
	}
	m := sure(layers.Sequential(layers.Input(4),
		layers.Named(markup, &layers.Dense{Units: 64, Activation: "relu"}),
		layers.Named("two\nlines\x1b[2J", &layers.Dense{Units: 3, Activation: "softmax"})))
	m.Name = markup
	q := calibrated(t, m, quantizers.Config{ActivationBits: 2}, sourceOf(x))
	q.History = map[string][]float64{"loss": {2, 1}, "val_" + markup: {1, 1}}
	return sure(report.New(t.Context(), q, sourceOf(x, y), report.Options{Float: m, Classes: []string{markup}}))
}

func TestNamesStayText(t *testing.T) {
	r := reportWithMarkup(t)
	text := r.String()
	if strings.Contains(text, "\x1b") || !strings.Contains(text, `two\nlines\x1b[2J`) {
		t.Errorf("the table has a name's controls:\n%s", text)
	}
	m := sure(layers.Sequential(layers.Input(1), layers.Named(markup, &layers.Dense{Units: 1})))
	r.Advice = append(r.Advice, report.Advice{Change: markup, Why: markup, How: markup})
	for _, page := range []string{r.HTML(), m.HTML()} {
		if strings.Contains(page, "<u ") || !strings.Contains(html.UnescapeString(page), markup) {
			t.Errorf("a name is not text in:\n%s", page)
		}
	}
	outside := regexp.MustCompile(`<script|<link|\b(src|href)=|url\(|@import|NaN|ZgotmplZ`).FindString(r.HTML())
	if outside != "" {
		t.Errorf("the page holds %q", outside)
	}
}

// inspector leaves what the browser has made of the page in its title.
const inspector = `<script>
const all = s => [...document.querySelectorAll(s)], box = e => e.getBoundingClientRect();
const middle = e => (box(e).top + box(e).bottom) / 2, rows = all(".layers tbody tr");
document.title = [
  "planted " + all("#planted").length,
  "rows " + rows.length,
  "nodes beside them " + all(".layers circle").filter((c, i) => Math.abs(middle(c) - middle(rows[i])) < 2).length,
  "plots " + all("svg").filter(s => box(s).width > 100 && s.querySelector("text")).length,
  "overflow " + (document.documentElement.scrollWidth > innerWidth),
].join(", ");
</script>`

func TestPageInABrowser(t *testing.T) {
	path := filepath.Join(t.TempDir(), "report.html")
	sure(0, os.WriteFile(path, []byte(reportWithMarkup(t).HTML()+inspector), 0o600))
	args := []string{
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
		"--disable-background-networking", "--disable-component-update", "--disable-sync",
		"--user-data-dir=" + t.TempDir(), "--window-size=600,800",
		"--dump-dom", "file://" + filepath.ToSlash(path),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // it does not start otherwise
	}
	title := regexp.MustCompile(`<title>(.*?)</title>`).FindSubmatch(oracle.Run(t, "chromium", args...))
	// The plots are of the errors, of four layers' values and of two metrics.
	const want = "planted 0, rows 4, nodes beside them 4, plots 7, overflow false"
	if title == nil || string(title[1]) != want {
		t.Errorf("got %q, want %q", title, want)
	}
}
