package integer

import "github.com/go-qat/qat/internal/cell"

type (
	// A CellKind names the cell of a [Recurrent] layer.
	CellKind = cell.Kind
	// A CellYield names the result that a [Recurrent] layer returns.
	CellYield = cell.Yield
	// CellEquations are one time step of a cell, as a list of instructions, which the
	// engine runs and the writers of formats print.
	CellEquations = cell.Equations
	// A CellInstruction is one operation on vectors in [CellEquations].
	CellInstruction = cell.Instruction
	// A CellScale is a class of a cell's values that share one format.
	CellScale = cell.Scale
)
