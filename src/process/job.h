/* What a job's launcher has left in the environment of its processes. */
#ifndef PERCH_PROCESS_JOB_H
#define PERCH_PROCESS_JOB_H

#include "process/procfs.h"

/* Appends this node's processes of a Slurm job, leaving out Slurm's own and those of our step. */
MUST_CHECK perch_error *job_add_slurm_processes(struct pid_list *list, const char *job);

/* The rank that a launcher gave the process, or -1. */
long job_rank_of(pid_t pid);

/* The ancestor that gave it that rank, or 0. */
pid_t job_launcher_of(pid_t pid);

#endif
