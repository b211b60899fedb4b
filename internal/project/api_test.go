package project

import (
	"go/ast"
	"path"
	"slices"
	"strings"
	"testing"
)

// A program outside the module cannot name an internal type. So a public
// declaration may mention one only as an alias, whose comment explains it.
func TestPublicSignaturesNameNoInternalType(t *testing.T) {
	eachFile(t, func(name string, file *ast.File) {
		if file.Name.Name == "main" || slices.Contains(strings.Split(name, "/"), "internal") {
			return
		}
		internal := internalImports(file)
		check := func(declared string, signature ast.Node) {
			for node := range ast.Preorder(signature) {
				selector, ok := node.(*ast.SelectorExpr)
				if !ok {
					continue
				}
				if pkg, ok := selector.X.(*ast.Ident); ok && internal[pkg.Name] {
					t.Errorf("%s: %s names the internal type %s.%s", name, declared, pkg.Name, selector.Sel.Name)
				}
			}
		}
		ast.FileExports(file)
		for _, decl := range file.Decls {
			switch decl := decl.(type) {
			case *ast.FuncDecl:
				if decl.Recv == nil || isExportedReceiver(decl.Recv.List[0].Type) {
					check(decl.Name.Name, decl.Type)
				}
			case *ast.GenDecl:
				for _, spec := range decl.Specs {
					switch spec := spec.(type) {
					case *ast.TypeSpec:
						documentedAlias := spec.Assign.IsValid() && (spec.Doc != nil || decl.Doc != nil)
						if !documentedAlias {
							check(spec.Name.Name, spec.Type)
						}
					case *ast.ValueSpec:
						if spec.Type != nil {
							check(spec.Names[0].Name, spec.Type)
						}
					}
				}
			}
		}
	})
}

// internalImports returns the names under which a file imports internal packages.
func internalImports(file *ast.File) map[string]bool {
	names := map[string]bool{}
	for _, spec := range file.Imports {
		imported := strings.Trim(spec.Path.Value, `"`)
		switch {
		case !strings.Contains(imported, "/internal/"):
		case spec.Name != nil:
			names[spec.Name.Name] = true
		default:
			names[path.Base(imported)] = true
		}
	}
	return names
}

func isExportedReceiver(receiver ast.Expr) bool {
	for node := range ast.Preorder(receiver) {
		if name, ok := node.(*ast.Ident); ok {
			return name.IsExported()
		}
	}
	return false
}
