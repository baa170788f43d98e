/* Sizes that the trace tool's C and assembly must agree on. */
#ifndef PERCH_WIRE_SIZES_H
#define PERCH_WIRE_SIZES_H

#define TRACE_FUNCTIONS 16384
#define TRACE_SITE_BITS 15
#define TRACE_SITES (1 << TRACE_SITE_BITS)
#define THUNK_SIZE 16
#define THUNKS_PER_PAGE 256

#endif
