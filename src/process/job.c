#include "process/job.h"

#include <errno.h>
#include <limits.h>

struct environment {
    char *block;
    size_t length;
};

static const char *variable(const struct environment *environment, const char *name)
{
    size_t length = strlen(name);
    for (size_t at = 0; environment->block && at < environment->length;) {
        const char *entry = environment->block + at;
        if (strncmp(entry, name, length) == 0 && entry[length] == '=')
            return entry + length + 1;
        at += strlen(entry) + 1;
    }
    return NULL;
}

static bool same_text(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static bool is_our_ancestor(pid_t pid)
{
    struct task_stat stat = {.parent = getpid()};
    while (stat.parent != pid)
        if (stat.parent <= 1 || !procfs_stat(stat.parent, &stat))
            return false;
    return true;
}

static bool belongs_to_job(pid_t pid, const char *job)
{
    struct environment environment;
    AUTO_FREE char *block = procfs_read(&environment.length, "/proc/%d/environ", pid);
    environment.block = block;
    if (!same_text(variable(&environment, "SLURM_JOB_ID"), job) || is_our_ancestor(pid))
        return false;
    if (same_text(getenv("SLURM_JOB_ID"), job) &&
        same_text(getenv("SLURM_STEP_ID"), variable(&environment, "SLURM_STEP_ID")))
        return false;
    char name[32];
    procfs_read_line(name, sizeof name, "/proc/%d/comm", pid);
    return !same_text(name, "srun") && !same_text(name, "slurmstepd");
}

perch_error *job_add_slurm_processes(struct pid_list *list, const char *job)
{
    struct pid_list all;
    if (!procfs_list(&all, "/proc"))
        return error_system(errno, "cannot list /proc");
    AUTO_FREE pid_t *ids = all.ids;
    size_t before = list->count;
    for (size_t i = 0; i < all.count; i++)
        if (belongs_to_job(ids[i], job) && !pid_list_has(list, ids[i]) &&
            !pid_list_add(list, ids[i]))
            return error_no_memory();
    if (list->count > before)
        return NULL;
    return error_new(PERCH_ERROR_NO_PROCESS,
                     "this node has no process of Slurm job %s that perch may read; run it on the "
                     "job's nodes, with `srun --overlap --jobid %s`",
                     job, job);
}

long job_rank_of(pid_t pid)
{
    /* The innermost launcher first: torchrun may run under mpirun, and mpirun under Slurm. */
    static const char *const names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                        "SLURM_PROCID"};
    struct environment environment;
    AUTO_FREE char *block = procfs_read(&environment.length, "/proc/%d/environ", pid);
    environment.block = block;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *text = variable(&environment, names[i]);
        /* A batch script has a SLURM_PROCID too, but is no task of a step. */
        if (!text || (starts_with(names[i], "SLURM") && !variable(&environment, "SLURM_STEP_ID")))
            continue;
        char *end;
        long rank = strtol(text, &end, 10);
        if (end != text && !*end && rank >= 0 && rank <= INT_MAX)
            return rank;
    }
    return -1;
}
