/* Stands in for the chip around the SDK's kpu.c, which is compiled as it is.
 * board.py plays the KPU. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* These two headers need a RISC-V compiler. */
#define _KENDRYTE_BSP_H
#define _BSP_PRINTF_H
#define atomic_cas(...) 0
#include "kpu.h"
#include "nncase.h"
#include "sysctl.h"
#include "utils.h"

_Alignas(64) uint8_t kpu_ram[2 << 20];
uint64_t registers[12];
static int pushed, done;
static kpu_config_t control;
static kpu_model_context_t context;
static void *dma_to;
static size_t dma_bytes, main_bytes;
static plic_irq_callback_t dma_done;

#undef AI_BASE_ADDR
#undef AI_IO_BASE_ADDR
#undef IOMEM
#define AI_BASE_ADDR (&control)
#define AI_IO_BASE_ADDR ((uintptr_t)kpu_ram)
#define IOMEM 0
/* Each write to the queue of registers is kept. */
#define layer_argument_fifo layer_argument_fifo = 0, registers[pushed++]

enum { GUARD = 64 };

static void scramble(uint8_t *memory, size_t bytes) {
    for (size_t i = 0; i < bytes; i++) memory[i] = i * 2654435761u >> 13;
}

static void transfer(const void *from, void *to, int from_memory, size_t words) {
    if (from_memory) {
        memcpy(to, from, 8 * words);
        dma_done(&context);
    } else {
        dma_to = to, dma_bytes = 8 * words;
    }
}

#define dmac_set_irq(channel, callback, ...) (dma_done = (plic_irq_callback_t)(callback))
#define dmac_set_single_mode(channel, from, to, from_mode, to_mode, burst, width, words) \
    transfer(from, to, from_mode == DMAC_ADDR_INCREMENT, words)
#define dmac ((dmac_t *)0)
#define dmac_irq_register(...) 0
#define is_memory_cache(address) 1
#define nncase_get_output(...) -1
#define nncase_load_kmodel(...) -1
#define nncase_model_free(...) (void)0
#define nncase_run_kmodel(...) -1
#define plic_irq_enable(...) 0
#define plic_irq_register(...) 0
#define plic_set_priority(...) 0
#define sysctl_clock_enable(...) 0
#define sysctl_disable_irq() 0
#define sysctl_dma_select(...) 0
#define sysctl_enable_irq() 0
#include "kpu.c"

static void finish(void *unused) {
    for (int i = 0; i < GUARD; i++) assert(context.main_buffer[main_bytes + i] == 0xa5);
    done = 1;
}

/* begin runs a model up to its first pass of the KPU. Both memories start as
 * noise, and the main one has a guard after it. */
void begin(const uint8_t *model, const uint8_t *input) {
    kpu_model_free(&context);
    scramble(kpu_ram, sizeof kpu_ram);
    done = 0;
    assert(kpu_load_kmodel(&context, model) == 0);
    main_bytes = ((const kpu_kmodel_header_t *)model)->main_mem_usage;
    context.main_buffer = realloc(context.main_buffer, main_bytes + GUARD);
    scramble(context.main_buffer, main_bytes);
    memset(context.main_buffer + main_bytes, 0xa5, GUARD);
    assert(kpu_run_kmodel(&context, input, DMAC_CHANNEL0, finish, NULL) == 0);
}

/* waiting reports whether the registers hold a pass to run. */
int waiting(void) {
    assert(pushed == (done ? 0 : 12));
    return !done;
}

/* resume takes what that pass sent out, and raises its interrupt. */
void resume(const uint8_t *sent) {
    pushed = 0;
    if (registers[11] & 1) {
        memcpy(dma_to, sent, dma_bytes);
        dma_done(&context);
    } else {
        ai_step(&context);
    }
}

int output(uint32_t index, uint8_t **data, size_t *size) { return kpu_get_output(&context, index, data, size); }
