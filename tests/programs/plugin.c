#include "callee.h"

int plugin_run(int count)
{
    int value = 0;
    while (value < count)
        value = callee_plain(value);
    return value;
}
