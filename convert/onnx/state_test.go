package onnx

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/quantizers"
)

func TestStatesArePorts(t *testing.T) {
	models := []*integer.Model{nettest.Tangled(portable)}
	for seed := range *networks / 2 {
		target := []quantizers.Target{portable, fixedPoint}[seed%2]
		models = append(models, nettest.Streaming(seed, target, nettest.Options{}))
	}
	var cases []nettest.Case
	for _, m := range models {
		c := nettest.NewCase(t, m.Stateless(), 4, writeCodes)
		var file bytes.Buffer
		if err := writeCodes(&file, m); err != nil {
			t.Fatal(err)
		}
		c.File = file.Bytes()
		cases = append(cases, c)
	}
	got, state := agree(t, cases...)[0].Properties[statesProperty], models[0].States[2].Input
	want := fmt.Sprintf(`{"input":"state2","output":"state2_next","initial":[%d]}`, state.Zero)
	if !strings.Contains(got, want) {
		t.Errorf("the states are described as %s, want among them %s", got, want)
	}
}
