package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"log"
	"strings"

	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
)

// A signature is that of a sweep. It finds the arguments by their names.
type signature struct {
	source string // without "func"
	params *types.Tuple
	frame  *gotypes.Signature
}

// readSignatures returns the signature of each field of kernel.sweeps.
func readSignatures() map[string]signature {
	file, err := parser.ParseFile(token.NewFileSet(), "../sweep.go", nil, parser.SkipObjectResolution)
	if err != nil {
		log.Fatal(err)
	}
	all := map[string]signature{}
	for node := range ast.Preorder(file) {
		field, ok := node.(*ast.Field)
		if !ok {
			continue
		}
		source, ok := strings.CutPrefix(types.ExprString(field.Type), "func")
		if !ok {
			continue
		}
		value, err := types.Eval(token.NewFileSet(), nil, token.NoPos, "func"+source)
		if err != nil {
			log.Fatal(err)
		}
		s := value.Type.(*types.Signature)
		all[field.Names[0].Name] = signature{source, s.Params(), gotypes.NewSignature(nil, s)}
	}
	return all
}

// lookup returns a parameter, or nil.
func (s signature) lookup(name string) *types.Var {
	for v := range s.params.Variables() {
		if v.Name() == name {
			return v
		}
	}
	return nil
}

// periodic reports whether the sweep has tables or rows, and so a period.
func (s signature) periodic() bool { return s.lookup("period") != nil }

// elementSize returns the bytes of an element of a slice.
func (s signature) elementSize(slice string) int {
	return int(gotypes.Sizes.Sizeof(s.lookup(slice).Type().(*types.Slice).Elem()))
}

// argument, base, count and result return places in the caller's frame.
func (s signature) argument(name string) operand.Mem { return resolve(s.frame.Params().Lookup(name)) }
func (s signature) base(slice string) operand.Mem {
	return resolve(s.frame.Params().Lookup(slice).Base())
}
func (s signature) result() operand.Mem { return resolve(s.frame.Results().At(0)) }

// count is the number of elements to visit: n if there is one, or else the length of the first slice.
func (s signature) count() operand.Mem {
	if s.lookup("n") != nil {
		return s.argument("n")
	}
	return resolve(s.frame.Params().At(0).Len())
}

func resolve(c gotypes.Component) operand.Mem {
	basic, err := c.Resolve()
	if err != nil {
		log.Fatal(err)
	}
	return basic.Addr
}
