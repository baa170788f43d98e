/* Has the symbols of a Python that is yet to come, and spins. */
#include <stdio.h>

#pragma GCC visibility push(default)
/* NOLINTBEGIN(bugprone-reserved-identifier) */
const unsigned long Py_Version = 0x036300f0;
char _PyRuntime[4096] = "xdebugpy", PyCode_Type[512];

__attribute__((noinline)) void _PyEval_EvalFrameDefault(void)
{
    for (volatile int i = 0; i < 100000000; i++)
        continue;
}
/* NOLINTEND(bugprone-reserved-identifier) */

int main(void)
{
    char line[64];
    while (puts("done") >= 0 && fflush(stdout) == 0 && fgets(line, sizeof line, stdin))
        _PyEval_EvalFrameDefault();
    return 0;
}
