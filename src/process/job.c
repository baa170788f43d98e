#include "process/job.h"

#include "process/environment.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>

enum { MOST_ANCESTORS = 64, MOST_COMPONENTS = 128 };

/* -1 unless the variable holds a whole number. */
static long number_in(const struct environment *environment, const char *name)
{
    const char *text = environment_get(environment, name);
    char *end;
    long number = text ? strtol(text, &end, 10) : -1;
    return text && end != text && !*end && number >= 0 ? number : -1;
}

/* 0 for the first process, whose environment says nothing of any job. */
static pid_t parent_of(pid_t pid)
{
    struct task_stat stat;
    return procfs_stat(pid, &stat) && stat.parent > 1 ? stat.parent : 0;
}

/* ---- Slurm ---- */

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

static long number_for_component(const struct environment *environment, const char *name,
                                 long component)
{
    char full[64];
    snprintf(full, sizeof full, "%s_HET_GROUP_%ld", name, component);
    return number_in(environment, full);
}

/* The tasks of a step that spans components all have the leader's id, and are numbered through. */
static long component_under_leader(const struct environment *environment)
{
    long task =
        environment_get(environment, "SLURM_STEP_ID") ? number_in(environment, "SLURM_PROCID") : -1;
    for (long component = 0; component < MOST_COMPONENTS; component++) {
        long tasks = number_for_component(environment, "SLURM_NTASKS", component);
        if (tasks < 0)
            break;
        if (task < tasks)
            return component;
        task -= tasks;
    }
    return 0;
}

static bool is_component(const struct environment *environment, long leader, long component)
{
    long id = number_in(environment, "SLURM_JOB_ID");
    if (id == leader)
        return component_under_leader(environment) == component;
    long listed = number_for_component(environment, "SLURM_JOB_ID", component);
    if (listed >= 0)
        return id == listed && number_for_component(environment, "SLURM_JOB_ID", 0) == leader;
    return id - leader == component;
}

/* As squeue prints it: 123, an array's task 123_4 or a component 123+1, and perhaps a step, .0. */
static bool names_job(const struct environment *environment, const char *job)
{
    char *rest, separator = '\0';
    long id = strtol(job, &rest, 10), part = 0;
    if (rest == job || id < 0)
        return false;
    if ((*rest == '_' || *rest == '+') && rest[1] >= '0' && rest[1] <= '9') {
        separator = *rest;
        part = strtol(rest + 1, &rest, 10);
    }
    if (*rest &&
        (*rest != '.' || !same_text(rest + 1, environment_get(environment, "SLURM_STEP_ID"))))
        return false;
    if (separator == '_')
        return number_in(environment, "SLURM_ARRAY_JOB_ID") == id &&
               number_in(environment, "SLURM_ARRAY_TASK_ID") == part;
    return separator ? is_component(environment, id, part)
                     : number_in(environment, "SLURM_JOB_ID") == id;
}

/* A process that has lost or cleared its environment is still in its parent's job. */
static struct environment environment_with_job(pid_t pid)
{
    for (int depth = 0; pid && depth < MOST_ANCESTORS; depth++, pid = parent_of(pid)) {
        struct environment environment = environment_read(pid);
        if (environment_get(&environment, "SLURM_JOB_ID"))
            return environment;
        free(environment.block);
    }
    return (struct environment){0};
}

static bool is_our_step(const struct environment *environment)
{
    return same_text(getenv("SLURM_JOB_ID"), environment_get(environment, "SLURM_JOB_ID")) &&
           same_text(getenv("SLURM_STEP_ID"), environment_get(environment, "SLURM_STEP_ID"));
}

static bool belongs_to_job(pid_t pid, const char *job)
{
    struct environment environment = environment_with_job(pid);
    AUTO_FREE char *block = environment.block;
    if (!block || !names_job(&environment, job) || is_our_ancestor(pid) ||
        is_our_step(&environment) || !procfs_live_thread(pid))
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

/* ---- Ranks ---- */

/* The likeliest to be the innermost first: torchrun may run under mpirun, and that under Slurm. */
static const char *const rank_names[] = {
    "RANK",     "OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMIX_RANK",
    "PMI_RANK", "PALS_RANKID",          "FLUX_TASK_RANK",      "SLURM_PROCID"};

struct ranks {
    long values[COUNT_OF(rank_names)];
    long first;
    bool disagree, was_wiped;
};

static struct ranks read_ranks(pid_t pid)
{
    struct environment environment = environment_read(pid);
    struct ranks ranks = {.first = -1, .was_wiped = environment.was_wiped};
    for (size_t i = 0; i < COUNT_OF(rank_names); i++) {
        long rank = number_in(&environment, rank_names[i]);
        /* A batch script has a SLURM_PROCID too, but is no task of a step. */
        if (rank > INT_MAX || (starts_with(rank_names[i], "SLURM") &&
                               !environment_get(&environment, "SLURM_STEP_ID")))
            rank = -1;
        ranks.values[i] = rank;
        ranks.first = ranks.first < 0 ? rank : ranks.first;
        ranks.disagree |= rank >= 0 && rank != ranks.first;
    }
    free(environment.block);
    return ranks;
}

/* The nearest ancestor that has given a rank which it does not have itself, or 0. */
static pid_t find_launcher(pid_t pid, const struct ranks *own, long *rank)
{
    for (int depth = 0; depth < MOST_ANCESTORS && (pid = parent_of(pid)); depth++) {
        struct ranks theirs = read_ranks(pid);
        for (size_t i = 0; i < COUNT_OF(rank_names); i++) {
            if (own->values[i] >= 0 && own->values[i] != theirs.values[i]) {
                *rank = own->values[i];
                return pid;
            }
        }
    }
    return 0;
}

long job_rank_of(pid_t pid)
{
    struct ranks ranks = read_ranks(pid);
    for (int depth = 0;
         ranks.first < 0 && ranks.was_wiped && depth < MOST_ANCESTORS && (pid = parent_of(pid));
         depth++)
        ranks = read_ranks(pid);
    long rank = ranks.first;
    if (ranks.disagree)
        find_launcher(pid, &ranks, &rank);
    return rank;
}

pid_t job_launcher_of(pid_t pid)
{
    struct ranks ranks = read_ranks(pid);
    return ranks.first < 0 ? 0 : find_launcher(pid, &ranks, &(long){0});
}
