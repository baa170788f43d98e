/* The hot code, alone in a compilation unit so that each test can build it its own way. */
volatile unsigned long sink;

static inline __attribute__((always_inline)) void folded_in(void)
{
    for (int i = 0; i < 1000000; i++)
        sink += (unsigned long)i;
}

__attribute__((noinline)) void grind(void)
{
    sink--;
    folded_in();
    sink++;
}
