package tflite

import (
	"fmt"
	"strings"
)

// BrokenRules returns the forms of the rules that a file breaks, on the NPU or else on any CPU.
func BrokenRules(file []byte, npu bool) (forms []string, err error) {
	broken, err := brokenRules(file)
	for _, r := range broken {
		if npu && r.fails&vela != 0 || !npu && r.fails != vela {
			forms = append(forms, r.form)
		}
	}
	return forms, err
}

// RuleRows returns the rules as docs/tflite.md has them.
func RuleRows() (rows []string) {
	for _, r := range rules {
		var fails []string
		for i, name := range strings.Fields("M C E O A L R V") {
			if r.fails>>i&1 == 1 {
				fails = append(fails, name)
			}
		}
		rows = append(rows, fmt.Sprintf("| %s | %s | %s |",
			strings.ToUpper(r.form[:1])+r.form[1:], strings.Join(fails, " "), r.source))
	}
	return rows
}
