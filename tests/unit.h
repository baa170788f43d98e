/* cmocka, with the headers that it needs first. */
#ifndef PERCH_TESTS_UNIT_H
#define PERCH_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#endif
