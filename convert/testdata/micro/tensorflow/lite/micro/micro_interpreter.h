/* A stand-in for TFLite Micro's interpreter, which runs the C export of the same model. */

#pragma once

#include "plain.h"

enum TfLiteStatus { kTfLiteOk, kTfLiteError };

struct TfLiteTensor {
    struct {
        void *data;
    } data;
};

namespace tflite {

class MicroInterpreter {
public:
    bool faulty = false;

    TfLiteTensor *input(int) { return &in; }
    TfLiteTensor *output(int) { return &out; }

    TfLiteStatus Invoke()
    {
        plain_run(x, y, arena);
        y[PLAIN_OUTPUT_SIZE - 1] ^= faulty;
        return kTfLiteOk;
    }

private:
    uint8_t x[PLAIN_INPUT_SIZE], arena[PLAIN_ARENA_BYTES + 1];
    int8_t y[PLAIN_OUTPUT_SIZE];
    TfLiteTensor in = {{x}}, out = {{y}};
};

} // namespace tflite
