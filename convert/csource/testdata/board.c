/* Starts a program on QEMU's mps2-an386, a Cortex-M4, and counts instructions. */

#include <stdint.h>
#include <stdlib.h>

void _start(void);
uint32_t instructions(void);

static void fault(void)
{
    _Exit(70);
}

static const struct {
    uint32_t stack;
    void (*reset)(void), (*nmi)(void), (*hard_fault)(void);
} vectors __attribute__((section(".vectors"), used)) = {0x20400000, _start, fault, fault};

/* Returns the instructions executed since the last call. Under -icount shift=0
   each takes a nanosecond, and SysTick counts down at 25 MHz. */
uint32_t instructions(void)
{
    volatile uint32_t *systick = (volatile uint32_t *)0xE000E010;
    uint32_t ticks = 0xFFFFFF - systick[2];

    systick[1] = 0xFFFFFF;
    systick[2] = 0;
    systick[0] = 5;
    return 40 * ticks;
}
