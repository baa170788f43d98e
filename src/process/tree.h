/* Finding the processes of a job. */
#ifndef PERCH_PROCESS_TREE_H
#define PERCH_PROCESS_TREE_H

#include "process/procfs.h"

/* Appends the descendants of every listed process, breadth first, leaving out our own. */
MUST_CHECK perch_error *tree_add_descendants(struct pid_list *list);

/* Appends this node's processes of a Slurm job, leaving out Slurm's own and those of our step. */
MUST_CHECK perch_error *tree_add_slurm_job(struct pid_list *list, const char *job);

/* The rank that a launcher gave the process, or -1. */
long tree_rank_of(pid_t pid);

#endif
