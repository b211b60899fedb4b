package tflite

import (
	"slices"
	"strings"

	"github.com/go-qat/qat/convert/tflite/internal/schema"
	"github.com/go-qat/qat/internal/arena"
)

// MicroNeeds is what TFLite Micro's interpreter must be given to run a file.
type MicroNeeds struct {
	// Operators names the resolver's method for each operator, without its "Add".
	Operators []string
	// Variables is the number of resource variables.
	Variables int
	// Arena is the size of the tensor arena with the reference kernels, and CMSISArena that with CMSIS-NN's.
	// Both hold for pointers of up to 64 bits.
	Arena, CMSISArena int
}

// NeedsOnMicro returns the needs of a file that [Write] wrote.
func NeedsOnMicro(file []byte) (MicroNeeds, error) {
	m, err := schema.Decode(file)
	if err != nil {
		return MicroNeeds{}, err
	}
	var needs MicroNeeds
	for _, g := range m.Graphs {
		for _, op := range g.Operators {
			needs.Operators = append(needs.Operators, resolverName(m.Codes[op.Code].Builtin))
		}
	}
	for _, op := range m.Graphs[0].Operators {
		needs.Variables += count(m.Codes[op.Code].Builtin == schema.VarHandle)
	}
	slices.Sort(needs.Operators)
	needs.Operators = slices.Compact(needs.Operators)
	needs.Arena, needs.CMSISArena = microArena{m, false}.size(), microArena{m, true}.size()
	return needs, nil
}

// resolverName turns MAX_POOL_2D into MaxPool2D.
func resolverName(op schema.Builtin) string {
	var name strings.Builder
	for word := range strings.SplitSeq(op.String(), "_") {
		name.WriteString(word[:1] + strings.ToLower(word[1:]))
	}
	return strings.NewReplacer("2d", "2D", "Padv2", "PadV2", "Matmul", "MatMul").Replace(name.String())
}

// The bytes that the interpreter keeps for itself and for each part of a model, where a pointer has 64 bits.
const (
	interpreterBytes = 1024 // the allocators and the planner
	tensorBytes      = 24   // a TfLiteEvalTensor
	portBytes        = 128  // a TfLiteTensor with its quantization
	nodeBytes        = 64   // a NodeAndRegistration
	variableBytes    = 32
	// While the arena is planned, it holds a record of each tensor and each buffer in place of their data.
	plannedTensorBytes, plannedBufferBytes = 32, 40

	bufferAlignment = 16
)

// kernelBytes has what each kernel keeps of its options and its own constants, where that is not defaultKernelBytes.
var kernelBytes = map[schema.Builtin]int{
	schema.Conv2D: 128, schema.DepthwiseConv2D: 128, schema.FullyConnected: 128, schema.Softmax: 128,
	schema.StridedSlice: 128, schema.Concatenation: 128, schema.Pad: 96, schema.PadV2: 96, schema.BatchMatMul: 256,
	schema.Add: 96, schema.Sub: 96, schema.MaxPool2D: 96, schema.AveragePool2D: 96,
	schema.Reshape: 40, schema.Quantize: 48, schema.Gather: 16, schema.VarHandle: 32, schema.AssignVariable: 16,
	schema.Cast: 0, schema.Maximum: 0, schema.Minimum: 0, schema.Transpose: 0, schema.ReadVariable: 0,
}

const defaultKernelBytes = 64

// A microArena works out the memory that the interpreter takes for a file. It has a
// head, which the tensors share, and a tail of what stays for the interpreter's life.
type microArena struct {
	*schema.Model
	cmsis bool
}

func (a microArena) size() int {
	var head, planning, preparing int
	tail := interpreterBytes
	for i := range a.Graphs {
		g := &a.Graphs[i]
		bytes, buffers := a.head(g)
		head = max(head, bytes) // a second graph only sets the variables, from constants
		planning += plannedTensorBytes*len(g.Tensors) + plannedBufferBytes*buffers
		tail += tensorBytes*len(g.Tensors) + portBytes*(len(g.Inputs)+len(g.Outputs))
		for _, op := range g.Operators {
			tail += nodeBytes + a.kept(g, op, i == 0)
			preparing = max(preparing, descriptions(g, op))
		}
	}
	return aligned(max(head, planning, preparing) + tail)
}

func aligned(bytes int) int { return (bytes + bufferAlignment - 1) &^ (bufferAlignment - 1) }

// head places a graph's tensors and its kernels' scratch buffers as the interpreter does: the largest
// first, and the later of two equals. It returns their bytes and their number.
func (a microArena) head(g *schema.Graph) (bytes, buffers int) {
	born, last := map[int32]int{}, map[int32]int{}
	for _, t := range g.Inputs {
		born[t] = 0
	}
	for i, op := range g.Operators {
		for _, t := range op.Outputs {
			born[t] = i + 1
		}
		for _, t := range slices.Concat(op.Inputs, op.Outputs) {
			last[t] = i + 1
		}
	}
	for _, t := range g.Outputs {
		last[t] = len(g.Operators)
	}
	memory := arena.New(bufferAlignment)
	for i, op := range slices.Backward(g.Operators) {
		scratch := a.scratch(g, op)
		if scratch > 0 {
			memory.Open(i+1, scratch)
			buffers += 3 // it also has a request, and a record as a tensor has
		}
	}
	for i, t := range slices.Backward(g.Tensors) {
		if step, ok := born[int32(i)]; ok {
			memory.Open(step, dataBytes(t)).Hold(last[int32(i)], dataBytes(t))
			buffers++
		}
	}
	return memory.Place(), buffers
}

func elements(t schema.Tensor) int {
	n := 1
	for _, size := range t.Shape {
		n *= int(size)
	}
	return n
}

func dataBytes(t schema.Tensor) int {
	switch t.Type {
	case schema.Int8, schema.Uint8:
		return elements(t)
	case schema.Int16:
		return 2 * elements(t)
	case schema.Int64:
		return 8 * elements(t)
	}
	return 4 * elements(t)
}

func channels(t schema.Tensor) int { return int(t.Shape[len(t.Shape)-1]) }

// scratch returns the memory that an operator needs while it runs.
func (a microArena) scratch(g *schema.Graph, op schema.Operator) (bytes int) {
	builtin := a.Codes[op.Code].Builtin
	switch builtin {
	case schema.Conv2D, schema.DepthwiseConv2D, schema.FullyConnected:
		filter, outputs := g.Tensors[op.Inputs[1]], channels(g.Tensors[op.Outputs[0]])
		depth := elements(filter) / outputs
		if filter.Type == schema.Int4 {
			bytes = elements(filter) // unpacked
		}
		if !a.cmsis {
			return bytes
		}
		// CMSIS-NN copies windows of the input, the most of them with Helium.
		if builtin == schema.DepthwiseConv2D {
			const heliumChannels = 124
			return max(bytes, depth*max(4*heliumChannels, 8*outputs))
		}
		return max(bytes, 8*aligned(depth), 8*outputs)
	case schema.AveragePool2D, schema.BatchMatMul:
		if a.cmsis {
			return 4 * channels(g.Tensors[op.Outputs[0]])
		}
	}
	return 0
}

// kept returns the memory that an operator's kernel keeps. Variables are counted in the main graph.
func (a microArena) kept(g *schema.Graph, op schema.Operator, main bool) int {
	builtin := a.Codes[op.Code].Builtin
	bytes, ok := kernelBytes[builtin]
	if !ok {
		bytes = defaultKernelBytes
	}
	switch builtin {
	case schema.Conv2D, schema.DepthwiseConv2D:
		bytes += 2 * aligned(4*channels(g.Tensors[op.Outputs[0]])) // the multipliers and the shifts
	case schema.FullyConnected:
		arrays := 2*count(len(g.Tensors[op.Inputs[1]].Scale) > 1) + count(a.cmsis)
		bytes += arrays * aligned(4*channels(g.Tensors[op.Outputs[0]]))
	case schema.BatchMatMul: // it keeps each operand that it must transpose
		bytes += count(op.TransposeFirst) * aligned(dataBytes(g.Tensors[op.Inputs[0]]))
		bytes += count(!op.TransposeSecond) * aligned(dataBytes(g.Tensors[op.Inputs[1]]))
	case schema.Softmax:
		const tables = 2 * 1040
		bytes += tables * count(g.Tensors[op.Inputs[0]].Type == schema.Int16)
	case schema.AssignVariable:
		bytes += count(main) * (variableBytes + aligned(dataBytes(g.Tensors[op.Inputs[1]])))
	}
	return bytes
}

// descriptions returns the memory in which a kernel sees its tensors while it is prepared.
func descriptions(g *schema.Graph, op schema.Operator) (bytes int) {
	for _, t := range slices.Concat(op.Inputs, op.Outputs) {
		if t >= 0 {
			bytes += 2 * (portBytes + 4*len(g.Tensors[t].Scale)) // some kernels ask for each twice
		}
	}
	return bytes
}
