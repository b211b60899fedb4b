package board

import (
	"bytes"
	"embed"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// A Core is a processor with the tools that compile for it and emulate it.
type Core struct {
	Name               string
	Compiler, Emulator string
	// The arguments that choose the processor, link a program for the board, and choose the board.
	target, link, machine string
}

// cortex returns an Arm core whose programs lie at an address of the machine.
func cortex(name, target, address, machine string) Core {
	return Core{
		name, "arm-none-eabi-gcc", "qemu-system-arm", "-mthumb " + target,
		"--specs=rdimon.specs -Wl,--section-start=.vectors=0,-Ttext-segment=" + address, "-M " + machine,
	}
}

// The cores. The Cortex-M0+'s code runs on a Cortex-M3 that is told to fault on unaligned accesses.
var (
	M0   = cortex("Cortex-M0+", "-mcpu=cortex-m0plus", "0x21000000", "mps2-an385")
	M4   = cortex("Cortex-M4", "-mcpu=cortex-m4", "0x21000000", "mps2-an386")
	M55  = cortex("Cortex-M55", "-mcpu=cortex-m55 -mfloat-abi=hard", "0x60000000", "mps3-an547")
	RV32 = Core{
		"RV32IMC", "riscv64-unknown-elf-gcc", "qemu-system-riscv32",
		// This is the nearest with a library, and no atomics are used.
		"-march=rv32imac -mabi=ilp32 --specs=picolibc.specs -Wl,--defsym=__flash_size=0x1000000",
		"--oslib=semihost --crt0=semihost -Wl,--defsym=__flash=0x80000000 " +
			"-Wl,--defsym=__ram=0x81000000,--defsym=__ram_size=0x1000000,--defsym=__stack_size=0x10000",
		"-M virt -bios none",
	}

	Cores = []Core{M0, M4, M55, RV32}
)

// A Count is the work between two marks.
type Count struct {
	Instructions int
	// Cycles is what they take on a Cortex-M4 without wait states. It means nothing for other cores.
	Cycles int
}

//go:embed testdata/*.c
var sources embed.FS

// Run builds a program in dir from the compiler's arguments, and runs it. It returns what the
// program printed, and a count for each two marks in a row.
func (c Core) Run(dir string, args ...string) (printed []byte, counts []Count, err error) {
	if err := os.CopyFS(dir, sources); err != nil {
		return nil, nil, err
	}
	in := func(name string) string { return filepath.Join(dir, name) }
	if _, err := run("gcc", "-O1", "-shared", "-fPIC", in("testdata/count.c"), "-o", in("count.so")); err != nil {
		return nil, nil, err
	}
	args = slices.Concat(strings.Fields(c.target+" "+c.link), args)
	args = append(args, in("testdata/start.c"), "-o", in("program"))
	if _, err := run(c.Compiler, args...); err != nil {
		return nil, nil, err
	}
	printed, err = run(c.Emulator, append(strings.Fields(c.machine),
		"-display", "none", "-nodefaults",
		"-chardev", "stdio,id=console", "-semihosting-config", "enable=on,chardev=console",
		"-plugin", in("count.so"), "-d", "plugin", "-D", in("counts"), "-kernel", in("program"))...)
	if err != nil {
		return nil, nil, err
	}
	log, err := os.ReadFile(in("counts"))
	if err != nil {
		return nil, nil, err
	}
	for line := range strings.Lines(string(log)) {
		var count Count
		if _, err := fmt.Sscan(line, &count.Instructions, &count.Cycles); err != nil {
			return nil, nil, fmt.Errorf("want two counts from %s, got %q", c.Emulator, line)
		}
		counts = append(counts, count)
	}
	return printed, counts, nil
}

// Size links in dir the function entry and all that it needs, and returns their bytes of flash and of RAM.
func (c Core) Size(dir, entry string, args ...string) (flash, ram int, err error) {
	program := filepath.Join(dir, "alone")
	alone := []string{"-ffunction-sections", "-fdata-sections", "-nostartfiles", "-Wl,--gc-sections,-e," + entry}
	args = slices.Concat(strings.Fields(c.target), alone, args, []string{"-o", program})
	if _, err := run(c.Compiler, args...); err != nil {
		return 0, 0, err
	}
	table, err := run(strings.TrimSuffix(c.Compiler, "gcc")+"size", program)
	if err != nil {
		return 0, 0, err
	}
	_, row, _ := strings.Cut(string(table), "\n")
	var data, zeroed int
	_, err = fmt.Sscan(row, &flash, &data, &zeroed)
	return flash + data, data + zeroed, err
}

func run(program string, args ...string) ([]byte, error) {
	var complaints bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Stderr = &complaints
	printed, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%.4000s", program, err, &complaints)
	}
	return printed, nil
}
