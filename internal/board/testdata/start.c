/* Starts a program on one of QEMU's boards, and gives it mark. */

#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

void mark(void);

/* The plugin finds this function by its name. */
__attribute__((noinline)) void mark(void)
{
    __asm__ volatile("" ::: "memory");
}

#ifdef __arm__
void _start(void);
void *_sbrk(ptrdiff_t bytes);

/* The library's own heap needs the stack above the program, which is not so on every board. */
void *_sbrk(ptrdiff_t bytes)
{
    static char heap[1 << 20];
    static ptrdiff_t used;

    if (used + bytes > (ptrdiff_t)sizeof heap)
        abort();
    used += bytes;
    return heap + used - bytes;
}

static void reset(void)
{
#if defined(__ARM_FEATURE_MVE)
    *(volatile uint32_t *)0xE000ED88 |= UINT32_C(15) << 20; /* CPACR: allow the vector unit */
#elif defined(__ARM_ARCH_6M__)
    *(volatile uint32_t *)0xE000ED14 |= 8; /* CCR: fault on an unaligned access */
#endif
    _start();
}

static void fault(void)
{
    _Exit(70);
}

static const struct {
    uint32_t stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors __attribute__((section(".vectors"), used)) = {0x20010000, reset, fault, fault};
#endif
