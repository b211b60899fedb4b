/* Prints the least CPU nanoseconds that one of so many runs of a model takes. */

#define _POSIX_C_SOURCE 200809L

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "model.h"

static long long now(void)
{
    struct timespec t;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

int main(int argc, char **argv)
{
    static int8_t input[MODEL_INPUT_SIZE], output[MODEL_OUTPUT_SIZE], arena[MODEL_ARENA_BYTES];
    long long best = 0;

    for (int runs = atoi(argv[argc - 1]); runs > 0; runs--) {
        long long time;

        for (int i = 0; i < MODEL_INPUT_SIZE; i++)
            input[i] = (int8_t)(rand() % 256 - 128);
        time = now();
        model_run(input, output, arena);
        time = now() - time;
        best = best == 0 || time < best ? time : best;
    }
    printf("%lld\n", best);
    return 0;
}
