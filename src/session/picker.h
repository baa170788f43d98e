/* Choosing the thread to borrow, and catching it at a good moment. */
#ifndef PERCH_SESSION_PICKER_H
#define PERCH_SESSION_PICKER_H

#include "session/borrow.h"

/* The idle thread that ROCm starts for attachers. It holds none of the program's locks. */
#define ROCM_THREAD_NAME "rocp-bg-attach"
#define ROCM_REGISTER_LIBRARY "librocprofiler-register.so"

struct pick {
    pid_t thread;   /* 0 for any; it may be the one that the borrow already traces */
    bool anywhere;  /* no safe point is needed */
    bool exclusive; /* do not wait for another perch to let go of `thread` */
    bool at_home;   /* wait until a call that was abandoned on `thread` has ended */
    /* May reject a thread that is otherwise good. Its error is final if no other thread will do. */
    perch_error *(*vet)(struct borrow *borrow, void *context);
    void *context;
};

/* Leaves one thread stopped and inspected, or none. */
MUST_CHECK perch_error *pick_thread(struct borrow *borrow, const struct pick *pick);

#endif
