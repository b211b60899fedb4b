package project

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/internal/oracle"
)

const (
	module = "github.com/go-qat/qat/"
	public = "recorders quantizers layers keras integer convert train budget report "
	// Any library package may use these, which import only each other.
	leaves = "internal/arena internal/shapes internal/parallel internal/kernel internal/engine " +
		"internal/cell internal/sigmoid16 internal/polyline internal/npy internal/display internal/naming " +
		"internal/spectrum internal/wav internal/chart internal/strictjson internal/memory "
)

// mayImport gives the folders that each folder may import, besides those within
// it. The row of the nearest folder above a package applies to it,
// and a package without one may import only the leaves.
var mayImport = map[string]string{
	"quantizers":         leaves + "recorders",
	"internal/graph":     leaves + "recorders quantizers",
	"internal/cpu":       leaves + "quantizers internal/graph",
	"internal/freeze":    leaves + "quantizers integer layers internal/graph internal/plans",
	"internal/plans":     "internal/graph",
	"budget":             public + "internal/graph internal/cpu internal/plans",
	"layers":             leaves + "recorders quantizers internal/graph internal/cpu internal/plans",
	"keras":              leaves + "quantizers layers internal/hdf5 internal/kerasfile convert/quantizeml internal/plans",
	"internal/kerasfile": "internal/hdf5",
	"integer":            leaves + "quantizers",
	"convert":            leaves + "quantizers integer layers internal/freeze",
	"train": leaves + "recorders quantizers layers keras integer " +
		"internal/freeze internal/graph internal/cpu internal/plans",
	"train/data":       leaves,
	"report":           leaves + public + "internal/freeze internal/graph internal/cpu internal/plans",
	"cmd":              public,
	"examples":         public,
	"bench":            public + "internal",
	"internal/oracle":  leaves,
	"internal/nettest": leaves + "quantizers integer internal/oracle",
}

// allowed returns the folders that the package in dir may import.
func allowed(dir string) []string {
	// A format sees only the integer model, except where it reads float ones.
	parts := strings.Split(dir, "/")
	if parts[0] == "convert" && len(parts) > 1 {
		row := leaves + "quantizers integer convert/internal " + path.Join(parts[:2]...)
		if path.Base(dir) == "floatmodel" || path.Base(dir) == "importer" {
			row += " layers"
		}
		if path.Base(dir) == "importer" { // which finds the cell in the ops of a loop's body
			row += " internal/graph internal/plans"
		}
		if parts[1] == "quantizeml" {
			row += " layers internal/hdf5 internal/kerasfile"
		}
		return strings.Fields(row)
	}
	for at := dir; at != "."; at = path.Dir(at) {
		if row, ok := mayImport[at]; ok {
			return append(strings.Fields(row), at)
		}
	}
	return append(strings.Fields(leaves), dir)
}

// eachFile calls visit with the path and the syntax of each file that is not a test.
func eachFile(t *testing.T, visit func(name string, file *ast.File)) {
	t.Helper()
	root, count := os.DirFS(oracle.Root()), 0
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name() == "testdata" || strings.ContainsAny(entry.Name()[:1], "._")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		const mode = parser.SkipObjectResolution | parser.ParseComments
		file, err := parser.ParseFile(token.NewFileSet(), oracle.Root(name), nil, mode)
		count++
		if err == nil {
			visit(name, file)
		}
		return err
	})
	if err != nil || count == 0 {
		t.Fatalf("read %d files: %v", count, err)
	}
}

func TestImports(t *testing.T) {
	eachFile(t, func(name string, file *ast.File) {
		for _, spec := range file.Imports {
			imported, ours := strings.CutPrefix(strings.Trim(spec.Path.Value, `"`), module)
			within := func(folder string) bool { return strings.HasPrefix(imported+"/", folder+"/") }
			if ours && !slices.ContainsFunc(allowed(path.Dir(name)), within) {
				t.Errorf("%s may not import %s", name, imported)
			}
		}
	})
}

// The gophernotes kernel skips generic names when it imports a package.
func TestNoPublicNameIsGeneric(t *testing.T) {
	eachFile(t, func(name string, file *ast.File) {
		if slices.Contains(strings.Split(name, "/"), "internal") {
			return
		}
		ast.Inspect(file, func(node ast.Node) bool {
			switch n := node.(type) {
			case *ast.FuncDecl:
				if n.Name.IsExported() && n.Type.TypeParams != nil {
					t.Errorf("%s: the function %s is generic", name, n.Name)
				}
				return false
			case *ast.TypeSpec:
				if n.Name.IsExported() && n.TypeParams != nil {
					t.Errorf("%s: the type %s is generic", name, n.Name)
				}
			}
			return true
		})
	})
}

func TestEveryPackageHasDocs(t *testing.T) {
	exporting := map[string]bool{}
	eachFile(t, func(name string, file *ast.File) {
		if file.Name.Name != "main" && ast.FileExports(file) {
			exporting[path.Dir(name)] = true
		}
	})
	for dir := range exporting {
		if _, err := os.Stat(oracle.Root(dir, "doc.go")); err != nil {
			t.Error(err)
		}
	}
}
