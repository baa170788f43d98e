/* Functions that nothing imports. Those named counted_* are each called once a round. */
#include "patched.h"

#include <cstdarg>
#include <stdexcept>

#define KEPT __attribute__((noinline))

static volatile long zero;

extern "C" {

/* GCC knows which registers this leaves alone, and its caller keeps values in them. */
KEPT static long counted_leaf(long value)
{
    return value * 1000003 + zero;
}

KEPT static double counted_floats(double a, double b)
{
    return a * b + static_cast<double>(zero);
}

KEPT static long counted_many(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return zero + a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

KEPT static double counted_variadic(int count, ...)
{
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count--)
        sum += va_arg(list, double);
    va_end(list);
    return sum;
}

KEPT static long counted_by_pointer(long value)
{
    return value + zero + 77777;
}

KEPT static long counted_by_tail_call(long value)
{
    return (value ^ zero) - 123456;
}

KEPT static long counted_tail_caller(long value)
{
    return counted_by_tail_call(value + zero + 1);
}

KEPT static long counted_switch(long value)
{
    switch (value & 7) {
    case 0:
        return value + zero;
    case 1:
        return value - zero;
    case 2:
        return value ^ zero;
    case 3:
        return value | zero;
    case 4:
        return value + 5 * zero;
    case 5:
        return value << zero;
    default:
        return value * (zero + 1);
    }
}

KEPT long throws_if_odd(long value)
{
    if (value & 1)
        throw std::runtime_error("odd");
    return value + zero;
}
}

namespace shop
{
struct basket {
    KEPT long total(long price) const;
    long count;
};

long basket::total(long price) const
{
    return price * count + zero;
}
} // namespace shop

void use_compiled(long seed)
{
    static long (*volatile pointer)(long) = counted_by_pointer;
    long a = seed + zero, b = seed * 3 + zero, c = seed * 5 + zero, d = seed * 7 + zero;
    long e = seed * 11 + zero, f = seed * 13 + zero, g = seed * 17 + zero, h = seed * 19 + zero;
    double x = static_cast<double>(seed % 1000 + zero);
    CHECK(counted_leaf(seed) == seed * 1000003);
    CHECK(counted_floats(x, x + 1) == x * (x + 1));
    CHECK(counted_many(a, b, c, d, e, f, g, h) == seed * 454);
    CHECK(counted_variadic(2 + static_cast<int>(zero), x, 0.5) == x + 0.5);
    CHECK(pointer(seed) == seed + 77777);
    CHECK(counted_tail_caller(seed) == seed - 123455);
    CHECK(counted_switch(seed) == seed);
    CHECK(shop::basket{b}.total(seed % 100) == 3 * seed * (seed % 100));
}

void use_exceptions(long seed)
{
#ifdef __x86_64__
    long (*const functions[])(long) = {throws_if_odd, starts_with_call, starts_with_call_through};
#else
    long (*const functions[])(long) = {throws_if_odd};
#endif
    for (auto function : functions) {
        try {
            CHECK(function(seed) == seed && seed % 2 == 0);
        } catch (const std::runtime_error &) {
            CHECK(seed % 2);
        }
    }
}
