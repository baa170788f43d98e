#include "diagnose/growth.h"

#include "base/util.h"

enum { PARTS = 4, LEAST_GROWTH = 512 * KIB, LEAST_RATE = 128 * KIB };

double steady_growth(const struct memory_reading *readings, size_t count)
{
    if (count < (size_t)2 * PARTS)
        return 0;
    double lows[PARTS];
    for (size_t i = 0; i < count; i++) {
        size_t part = i * PARTS / count;
        if (!i || part != (i - 1) * PARTS / count || readings[i].bytes < lows[part])
            lows[part] = readings[i].bytes;
    }
    double growth = lows[PARTS - 1] - lows[0];
    double seconds =
        readings[(count * (PARTS - 1) + PARTS - 1) / PARTS].seconds - readings[0].seconds;
    /* Each step must be at least a quarter of its even share. */
    for (size_t part = 1; part < PARTS; part++)
        if (lows[part] - lows[part - 1] < growth / (PARTS - 1) / 4)
            return 0;
    return growth >= LEAST_GROWTH && seconds > 0 && growth / seconds >= LEAST_RATE
               ? growth / seconds
               : 0;
}
