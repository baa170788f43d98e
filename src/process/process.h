/* A handle on one program image: it notices an exit or an exec, and never follows a reused pid. */
#ifndef PERCH_PROCESS_PROCESS_H
#define PERCH_PROCESS_PROCESS_H

#include "base/error.h"
#include "process/procfs.h"
#include "process/space.h"

/* What the kernel told the program at its start. */
struct auxiliary {
    uint64_t program_headers, loader, vdso, entry, random;
};

struct process {
    struct space space; /* reads only what the target itself could read */
    pid_t pid;
    pid_t tid; /* a live thread: once the main one has exited, its /proc files are empty */
    int memory_fd;
    uint64_t start_time;
    struct task_status first_status; /* the main thread's, when the process was opened */
    struct auxiliary auxiliary;
};

/* Fails unless `pid` is a live user process other than our own. Needs no permission. */
MUST_CHECK perch_error *process_identify(pid_t pid);

/* Needs the permission to debug the process, and says what is missing. */
MUST_CHECK perch_error *process_open(struct process *process, pid_t pid);
void process_close(struct process *process);

/* PERCH_ERROR_EXITED or PERCH_ERROR_EXECED once the image is gone. */
MUST_CHECK perch_error *process_check(const struct process *process);

/* The same, after one of its threads has gone: the others need a moment to let go of the memory. */
MUST_CHECK perch_error *process_check_patiently(const struct process *process, uint64_t limit_ns);

/* Replaces an error with the exit or exec that explains it, if there was one. */
MUST_CHECK perch_error *process_explain(const struct process *process, perch_error *error);

MUST_CHECK perch_error *process_read(const struct process *process, uint64_t address, void *buffer,
                                     size_t length);
MUST_CHECK perch_error *process_write(const struct process *process, uint64_t address,
                                      const void *buffer, size_t length);

#endif
