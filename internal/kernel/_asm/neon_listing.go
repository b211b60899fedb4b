package main

import (
	"fmt"
	"slices"
)

// A listing is arm64 code whose vector registers are yet to be chosen.
type listing struct {
	lines   []asmLine
	vectors []*vector
}

// An asmLine gives a line of assembly from the numbers of its registers. Only the
// first of them can be new.
type asmLine struct {
	line      func(registers ...any) string
	registers []*vector
	label     string
}

// A vector is a register that is needed from one line to another.
type vector struct{ first, last, number int }

func (v *vector) Asm() string { return fmt.Sprint("V", v.number) }

func (p *listing) add(line func(...any) string, registers ...*vector) {
	for _, v := range registers {
		v.last = len(p.lines)
		if !slices.Contains(p.vectors, v) {
			v.first, p.vectors = v.last, append(p.vectors, v)
		}
	}
	p.lines = append(p.lines, asmLine{line: line, registers: registers})
}

// text adds an instruction that Go's assembler knows.
func (p *listing) text(format string, registers ...*vector) {
	p.add(func(numbers ...any) string { return fmt.Sprintf(format, numbers...) }, registers...)
}

// copy returns a new vector that equals x, at no cost if x is not needed again.
func (p *listing) copy(x *vector) *vector {
	y := new(vector)
	p.add(func(numbers ...any) string {
		if numbers[0] == numbers[1] {
			return ""
		}
		return fmt.Sprintf("VMOV V%[2]d.B16, V%[1]d.B16", numbers...)
	}, y, x)
	return y
}

// repeat adds the body of a loop. What it uses from before lasts to its end.
func (p *listing) repeat(label string, body func()) {
	start, before := len(p.lines), p.vectors
	p.lines = append(p.lines, asmLine{label: label})
	body()
	for _, v := range before {
		if v.last > start {
			v.last = len(p.lines)
		}
	}
}

// writeTo gives each vector the register of an operand that is not needed
// again, or else the first free one.
func (p *listing) writeTo(a *arm) {
	var busyUntil [32]int
	for now, s := range p.lines {
		if s.label != "" {
			a.label(s.label)
			continue
		}
		var numbers []any
		for _, v := range s.registers {
			if v.first == now {
				v.number = slices.IndexFunc(busyUntil[:], func(last int) bool { return last <= now })
				if len(s.registers) > 1 && s.registers[1].last == now {
					v.number = s.registers[1].number
				}
				busyUntil[v.number] = v.last
			}
			numbers = append(numbers, v.number)
		}
		line := s.line(numbers...)
		if line != "" {
			a.line("%s", line)
		}
	}
}
