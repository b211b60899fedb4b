/* A stand-in for TFLite Micro's resolver, which counts its operators. */

#pragma once

#define TF_LITE_ENSURE_STATUS(call) \
    if ((call) != kTfLiteOk)        \
    return kTfLiteError

namespace tflite {

template <int size> struct MicroMutableOpResolver {
    int room = size;

    TfLiteStatus add() { return room-- > 0 ? kTfLiteOk : kTfLiteError; }
    TfLiteStatus AddQuantize() { return add(); }
    TfLiteStatus AddReshape() { return add(); }
    TfLiteStatus AddTranspose() { return add(); }
};

} // namespace tflite
