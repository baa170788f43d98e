#include "callee.h"

void plugin_spin(void)
{
    for (long i = 0; i < 1000000; i++)
        __asm__ volatile("");
}

int plugin_run(int count)
{
    int value = 0;
    while (value < count)
        value = callee_plain(value);
    return value;
}
