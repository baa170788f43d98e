/* Recordings in, findings out. docs/why.md gives each rule's conditions. */
#ifndef PERCH_DIAGNOSE_DIAGNOSE_H
#define PERCH_DIAGNOSE_DIAGNOSE_H

#include "recording/summary.h"

struct finding_frame {
    char *function, *file, *library; /* "" if not known */
    int64_t line;                    /* 0 if not known */
};

/* All its text is safe to print. */
struct finding {
    const char *kind;
    char *summary, *evidence; /* whole sentences */
    char selection[96];       /* the options of `perch report` that show its evidence, or "" */
    char command[96];         /* one that shows more of a job that still runs, or "" */
    double weight;
    struct finding_frame *stack; /* innermost first; may be empty */
    size_t depth;
    const struct finding_frame *place; /* the frame of the stack to look at, or NULL */
    int64_t *pids, *ranks;             /* ascending */
    size_t pid_count, rank_count;
};

struct findings {
    struct finding *items; /* the weightiest first */
    size_t count;
    char *overview; /* a sentence on what was seen, for when nothing stands out */
};

/* Whether the recording has threads' states over time: one of `perch why` or `perch wall`. */
bool can_diagnose(struct recording *recording);

void diagnose(struct findings *findings, struct recording *recording,
              const struct processes *processes);
void findings_free(struct findings *findings);

/* What to type next, given the recording's name. The caller frees it. */
char *finding_next_command(const struct finding *finding, const char *recording);

#endif
