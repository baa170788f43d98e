/* What each harness defines, for libFuzzer or for replay.c. */
#ifndef PERCH_TESTS_FUZZ_H
#define PERCH_TESTS_FUZZ_H

#include "base/table.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
