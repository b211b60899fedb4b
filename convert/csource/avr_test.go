package csource_test

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-qat/qat/convert/csource"
	"github.com/go-qat/qat/convert/tflite"
	"github.com/go-qat/qat/integer"
	"github.com/go-qat/qat/internal/nettest"
	"github.com/go-qat/qat/internal/oracle"
	"github.com/go-qat/qat/quantizers"
)

// megaRAM is what an ATmega2560 has, less room for the stack.
const megaRAM = 8192 - 1024

// arduino has the flags by which the Arduino IDE drops and reorders a program's parts.
var arduino = strings.Fields("-std=gnu11 -flto -ffunction-sections -fdata-sections -Wl,--gc-sections")

// failuresOnMega returns how many test vectors fail on a simulated ATmega2560.
func failuresOnMega(t *testing.T, source string, flags ...string) int {
	t.Helper()
	dir := filepath.Dir(source)
	program := filepath.Join(dir, "program")
	oracle.Run(t, "avr-gcc", slices.Concat(strict, flags, []string{
		"-mmcu=atmega2560", "-Os", "-Wl,--fatal-warnings", "-I", dir, source, "testdata/avr.c", "-o", program,
	})...)
	_, sizes, _ := strings.Cut(string(oracle.Run(t, "avr-size", program)), "\n")
	var text, data int
	must(fmt.Sscan(sizes, &text, &data))
	if data != 0 {
		t.Errorf("%d bytes of constants are copied to RAM", data)
	}
	printed := oracle.Run(t, "sh", "-c", `timeout 60 simavr -m atmega2560 "$0" 2>&1`, program)
	result := regexp.MustCompile(`<(\d)>`).FindSubmatch(printed)
	if result == nil {
		t.Fatalf("the program printed %q", printed)
	}
	return int(result[1][0] - '0')
}

func agreeOnMega(t *testing.T, m *integer.Model, scratch int, flags ...string) {
	t.Helper()
	e := export{m, csource.Options{Name: "model", Scratch: scratch, TestVectors: nettest.Inputs(0, m, 2)}}
	n := failuresOnMega(t, e.write(t, t.TempDir()), flags...)
	if n != 0 {
		t.Errorf("%s: %d vectors fail", m.Name, n)
	}
}

func TestMicroSpeechOnAVR(t *testing.T) {
	t.Parallel()
	m := must(tflite.Read(must(os.ReadFile(oracle.Corpus(t, "tflite/micro_speech.tflite")))))
	ram := csource.RAM(m)
	if ram > megaRAM {
		t.Fatalf("it needs %d bytes of RAM", ram)
	}
	agreeOnMega(t, m, 0)
}

func TestRandomNetworksOnAVR(t *testing.T) {
	t.Parallel()
	for seed, tried := 0, 0; tried < *networks/3; seed++ {
		m := network(seed)
		if tried%3 == 2 {
			m = nettest.Sequence(seed, quantizers.Targets()[2], nettest.Options{})
		}
		m.Compact = tried%2 == 1
		scratch := leastScratch(m) * (tried % 4 / 3)
		size := must(csource.Size(m))
		if csource.RAM(m)+scratch <= megaRAM && size.Constants < 180<<10 {
			agreeOnMega(t, m, scratch)
			tried++
		}
	}
}

// An AVR's objects end at 32 KiB, and its plain addresses at 64 KiB.
func TestLargeArraysOnAVR(t *testing.T) {
	t.Parallel()
	m := vector(1500, 70, 8)
	agreeOnMega(t, m, 0, arduino...)

	dir := t.TempDir()
	c, h := withVectors(m, "model").text(t)
	writeFile(t, dir, "model.h", h)
	wrong := regexp.MustCompile(`(_part3\)\s+)(-?\d+, ){20}`).ReplaceAllString(c, "${1}"+strings.Repeat("127, ", 20))
	if failuresOnMega(t, writeFile(t, dir, "model.c", wrong)) == 0 {
		t.Error("wrong weights in the last part of an array went unnoticed")
	}
}
