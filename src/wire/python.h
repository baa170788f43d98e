/* A thread's Python frames, as the walker writes them. The tools append one to a sample. */
#ifndef PERCH_WIRE_PYTHON_H
#define PERCH_WIRE_PYTHON_H

#include <stdint.h>

enum { PYTHON_MOST_FRAMES = 1024, PYTHON_TEXT_BYTES = 40 << 10 };

enum python_flag {
    PYTHON_TRUNCATED = 1 << 0,  /* the outermost frames are missing */
    PYTHON_UNREADABLE = 1 << 1, /* the thread runs Python, but its frames were being changed */
    /*
     * The innermost call of the evaluator made no sense, and was left out. That is right if the
     * call was only beginning, which the native stack has to confirm.
     */
    PYTHON_ENTERING = 1 << 2,
};

struct python_frame {
    /* An address in the native frame that runs it, or 0 before Python 3.11. */
    uint64_t native;
    uint16_t name, file; /* where each starts in the text */
    int32_t line;        /* 0 if the instruction has none */
};

/* Names are copied at once, because the code may be freed before the attacher sees the sample. */
struct python_stack {
    uint32_t size; /* in bytes, with the frames and the text */
    uint16_t count, flags;
    struct python_frame frames[]; /* innermost first; then the text, as terminated UTF-8 strings */
};

enum {
    PYTHON_STACK_BYTES = sizeof(struct python_stack) +
                         PYTHON_MOST_FRAMES * sizeof(struct python_frame) + PYTHON_TEXT_BYTES
};

#endif
