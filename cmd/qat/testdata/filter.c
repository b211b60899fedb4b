/* Runs the model on each sample of standard input, and writes its output codes. */

#include <stdio.h>

#include "model.h"

int main(void)
{
    static int8_t input[MODEL_INPUT_SIZE], output[MODEL_OUTPUT_SIZE], arena[MODEL_ARENA_BYTES];

    while (fread(input, sizeof input, 1, stdin) == 1) {
        model_run(input, output, arena);
        fwrite(output, sizeof output, 1, stdout);
    }
    return 0;
}
