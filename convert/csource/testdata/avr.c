/* Runs a model's self test on an ATmega2560, and sends its result to the first serial port. */

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>

#include "model.h"

static void send(char c)
{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = (uint8_t)c;
}

int main(void)
{
    static char arena[MODEL_ARENA_BYTES];
    int32_t failures = model_self_test(arena);

    UCSR0B = _BV(TXEN0);
    send('<');
    send((char)('0' + failures));
    send('>');
    send('\n');
    cli();
    sleep_mode(); /* which ends the simulation */
    return 0;
}
