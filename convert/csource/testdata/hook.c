/* Supplies a model's fast memory and its copy function, and prints each copy. */

#include <stdio.h>
#include <string.h>

#include "model.h"

void dma_copy(void *to, const void *from, size_t bytes);

uint8_t fast_memory[MODEL_SCRATCH_BYTES];

void dma_copy(void *to, const void *from, size_t bytes)
{
    printf("%zu at %td, ", bytes, (uint8_t *)to - fast_memory);
    memcpy(to, from, bytes);
}

int main(void)
{
    static char arena[MODEL_ARENA_BYTES];

    printf("%d failures", (int)model_self_test(arena));
    return 0;
}
