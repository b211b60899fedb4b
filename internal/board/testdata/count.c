/* A plugin for QEMU. At each call of mark but the first, it logs the instructions since the last
   one, and the cycles that they would take on a Cortex-M4 without wait states. */

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What we use of QEMU's interface, whose header Debian does not ship. */
struct block;
struct instruction;
int qemu_plugin_version = 1;
size_t qemu_plugin_tb_n_insns(const struct block *);
uint64_t qemu_plugin_tb_vaddr(const struct block *);
struct instruction *qemu_plugin_tb_get_insn(const struct block *, size_t);
const void *qemu_plugin_insn_data(const struct instruction *);
size_t qemu_plugin_insn_size(const struct instruction *);
const char *qemu_plugin_insn_symbol(const struct instruction *);
void qemu_plugin_outs(const char *);
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int, void *);
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t, void (*)(uint64_t, struct block *));

/* A stretch of code that is entered only at its start. */
typedef struct {
    uint64_t start, end, instructions, cycles;
    int is_mark;
} stretch_t;

/* Returns the cycles of a Thumb instruction, by Arm's table for the Cortex-M4. A load of one
   register takes two, or one if it follows another; *loading says whether it does. */
static int cycles_of(const uint16_t half[2], int *loading)
{
    const unsigned op = half[0], followed = (unsigned)*loading;

    *loading = (op & 0xFE10) == 0xF810 || (op & 0xF800) == 0x4800 || (op >= 0x5600 && op < 0x6000) ||
               (op >= 0x6000 && op < 0xA000 && (op & 0x0800));
    if (*loading)
        return followed ? 1 : 2;
    if ((op & 0xF600) == 0xB400) /* PUSH, POP */
        return 1 + __builtin_popcount(op & 0x1FF);
    if ((op & 0xF000) == 0xC000) /* LDM, STM */
        return 1 + __builtin_popcount(op & 0xFF);
    if ((op & 0xFE40) == 0xE800) /* the same, wide */
        return 1 + __builtin_popcount(half[1]);
    if ((op & 0xFE40) == 0xE840 && (op & 0x0120)) /* LDRD, STRD */
        return 3;
    return (op & 0xFFD0) == 0xFB90 ? 7 : 1; /* SDIV and UDIV take 2 to 12 */
}

static void enter(unsigned cpu, void *data)
{
    static uint64_t instructions, cycles, end;
    static int marked;
    const stretch_t *s = data;

    if (s->is_mark) {
        char line[64];

        snprintf(line, sizeof line, "%" PRIu64 " %" PRIu64 "\n", instructions, cycles);
        if (marked)
            qemu_plugin_outs(line);
        instructions = cycles = 0, marked = 1;
        return;
    }
    instructions += s->instructions;
    cycles += s->cycles + (s->start == end ? 0 : 2); /* a jump refills the pipeline */
    end = s->end;
}

static void translate(uint64_t id, struct block *b)
{
    const char *symbol = qemu_plugin_insn_symbol(qemu_plugin_tb_get_insn(b, 0));
    stretch_t *s = calloc(1, sizeof *s);
    int loading = 0;

    s->start = s->end = qemu_plugin_tb_vaddr(b);
    s->instructions = qemu_plugin_tb_n_insns(b);
    s->is_mark = symbol && strcmp(symbol, "mark") == 0;
    for (size_t i = 0; i < s->instructions; i++) {
        const struct instruction *instruction = qemu_plugin_tb_get_insn(b, i);
        const size_t bytes = qemu_plugin_insn_size(instruction);
        uint16_t half[2] = {0};

        memcpy(half, qemu_plugin_insn_data(instruction), bytes);
        s->cycles += cycles_of(half, &loading);
        s->end += bytes;
    }
    qemu_plugin_register_vcpu_tb_exec_cb(b, enter, 0, s);
}

int qemu_plugin_install(uint64_t id, const void *info, int argc, char **argv)
{
    qemu_plugin_register_vcpu_tb_trans_cb(id, translate);
    return 0;
}
