/* Uses all that net.hpp declares, and prints the array. */

#include <assert.h>
#include <stdio.h>

#include "net.hpp"

int main()
{
    net_resolver resolver;
    tflite::MicroInterpreter interpreter;

    assert(net_add_operators(resolver) == kTfLiteOk && resolver.room == 0);
    assert(net_tflite_self_test(interpreter) == 0);
    interpreter.faulty = true;
    assert(net_tflite_self_test(interpreter) == 3);
    assert(reinterpret_cast<uintptr_t>(net_tflite) % 16 == 0);
    fwrite(net_tflite, 1, NET_TFLITE_BYTES, stdout);
}
