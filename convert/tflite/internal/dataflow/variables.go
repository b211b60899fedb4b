package dataflow

import (
	"fmt"
	"slices"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
)

// A State is a variable that a graph keeps from one run to the next. Input holds
// what Output was in the run before, and is not among the graph's Inputs.
type State struct {
	Name          string
	Input, Output *Value
	Initial       *Value // a constant, or nil for zeros
}

// A variable is known by the indices of its tensors in the main graph, which are −1 if it has none.
type variable struct {
	name    string
	read    int32 // what is read before any assignment
	latest  int32 // what it holds so far
	initial *Value
}

// variables follows the resource variables of a file.
type variables struct {
	file *schema.Model
	all  []*variable
	// byName is keyed by a variable's container and its name.
	byName map[[2]string]*variable
}

// withoutVariables returns the main graph's operators without those on variables, and the variables
// that it reads before it assigns them. Any other read becomes a copy of what the variable then holds.
func withoutVariables(file *schema.Model) (rest []schema.Operator, kept []*variable, err error) {
	vs := &variables{file: file, byName: map[[2]string]*variable{}}
	copyCode := int32(len(file.Codes))
	file.Codes = append(file.Codes, schema.OperatorCode{Builtin: schema.Reshape})
	handles, initialized := map[int32]*variable{}, map[int32]bool{}
	for _, op := range file.Graphs[0].Operators {
		kind := builtin(file, op)
		v, err := vs.operand(op, handles)
		switch {
		case err != nil:
			return nil, nil, err
		case kind == schema.CallOnce && !initialized[op.Graph]:
			if err := vs.initialize(op.Graph); err != nil {
				return nil, nil, err
			}
			initialized[op.Graph] = true
		case kind == schema.CallOnce, kind == schema.VarHandle:
		case kind == schema.AssignVariable:
			v.latest = op.Inputs[1]
		case kind != schema.ReadVariable:
			rest = append(rest, op)
		case v.latest < 0:
			v.read, v.latest = op.Outputs[0], op.Outputs[0]
		default:
			rest = append(rest, schema.Operator{Code: copyCode, Inputs: []int32{v.latest}, Outputs: op.Outputs})
		}
	}
	return rest, slices.DeleteFunc(vs.all, func(v *variable) bool { return v.read < 0 }), nil
}

func builtin(file *schema.Model, op schema.Operator) schema.Builtin {
	code := file.Codes[op.Code]
	return max(code.Builtin, schema.Builtin(code.ShortBuiltin))
}

// variableArity has the inputs and outputs of each operator on a variable.
var variableArity = map[schema.Builtin][2]int{
	schema.VarHandle: {0, 1}, schema.ReadVariable: {1, 1}, schema.AssignVariable: {2, 0},
}

// operand returns the variable that an operator works on, or nil for other operators.
// handles has the variable of each handle in the operator's graph so far.
func (vs *variables) operand(op schema.Operator, handles map[int32]*variable) (*variable, error) {
	kind := builtin(vs.file, op)
	want, ok := variableArity[kind]
	if !ok {
		return nil, nil
	}
	if want != [2]int{len(op.Inputs), len(op.Outputs)} || slices.Contains(op.Inputs, -1) {
		return nil, fmt.Errorf("%v: want %d inputs and %d outputs, got %v and %v",
			kind, want[0], want[1], op.Inputs, op.Outputs)
	}
	if kind != schema.VarHandle {
		if handles[op.Inputs[0]] == nil {
			return nil, fmt.Errorf("%v: want a variable that a VAR_HANDLE names, got tensor %d", kind, op.Inputs[0])
		}
		return handles[op.Inputs[0]], nil
	}
	key := [2]string{op.Container, op.SharedName}
	if vs.byName[key] == nil {
		vs.byName[key] = &variable{name: op.SharedName, read: -1, latest: -1}
		vs.all = append(vs.all, vs.byName[key])
	}
	handles[op.Outputs[0]] = vs.byName[key]
	return vs.byName[key], nil
}

// initialize takes the variables' first values from the graph that a CALL_ONCE runs.
func (vs *variables) initialize(index int32) error {
	if index < 1 || int(index) >= len(vs.file.Graphs) {
		return fmt.Errorf("CALL_ONCE: want one of the graphs after the first of %d, got %d", len(vs.file.Graphs), index)
	}
	g, handles := vs.file.Graphs[index], map[int32]*variable{}
	for _, op := range g.Operators {
		v, err := vs.operand(op, handles)
		if err != nil {
			return err
		}
		// Other operators can reach the main graph only through an assignment.
		if builtin(vs.file, op) != schema.AssignVariable {
			continue
		}
		t := g.Tensors[op.Inputs[1]]
		if v.initial, err = newValue(t, vs.file.Buffers[t.Buffer].Data); err != nil {
			return err
		}
		if v.initial.Data == nil || v.latest >= 0 {
			return fmt.Errorf("variable %q: want it set to a constant, before it is used", v.name)
		}
	}
	return nil
}

// check returns an error unless the state's tensors have one type and size.
func (s State) check() error {
	for _, v := range []*Value{s.Output, s.Initial} {
		if v != nil && (v.Type != s.Input.Type || v.Size() != s.Input.Size()) {
			return fmt.Errorf("variable %q is read as %v of shape %v, and assigned %v of shape %v",
				s.Name, s.Input.Type, s.Input.Shape, v.Type, v.Shape)
		}
	}
	return nil
}
