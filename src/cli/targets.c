#include "cli/targets.h"

#include "base/text.h"
#include "cli/console.h"
#include "process/job.h"
#include "process/tree.h"

perch_error *targets_find(struct targets *targets, const struct arguments *arguments)
{
    *targets = (struct targets){.arguments = arguments};
    struct pid_list pids = {0};
    bool enough_memory = !arguments->program || pid_list_add(&pids, 0);
    for (size_t i = 0; i < arguments->pids.count; i++)
        enough_memory &= pid_list_add(&pids, arguments->pids.ids[i]);
    perch_error *error = enough_memory ? NULL : error_no_memory();
    if (!error && arguments->slurm_job)
        error = job_add_slurm_processes(&pids, arguments->slurm_job);
    if (!error && !arguments->program && (arguments->tree || arguments->follow))
        error = tree_add_descendants(&pids);
    if (!error && !(targets->members = calloc(pids.count + 1, sizeof *targets->members)))
        error = error_no_memory();
    for (; targets->members && targets->count < pids.count; targets->count++)
        targets->members[targets->count].pid = pids.ids[targets->count];
    pid_list_free(&pids);
    return error_as_refusal(error);
}

void targets_free(struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        perch_error_free(targets->members[i].error);
        free(targets->members[i].state);
    }
    free(targets->members);
}

struct round {
    struct targets *targets;
    member_step *step;
};

static void run_one(void *context, size_t index)
{
    struct round *round = context;
    struct member *member = &round->targets->members[index];
    perch_error_free(member->error);
    member->error = round->step(round->targets, member);
}

/* Runs a step for all members concurrently, and keeps each one's error. */
static void targets_run(struct targets *targets, member_step *step)
{
    run_unsuspended(targets->count, run_one, &(struct round){targets, step});
}

static int targets_status(const struct targets *targets, bool never_touched)
{
    size_t failed = 0, refused = 0;
    for (size_t i = 0; i < targets->count; i++) {
        failed += targets->members[i].error != NULL;
        refused += perch_error_is_refusal(targets->members[i].error);
    }
    if (!failed || (failed < targets->count && !targets->arguments->strict))
        return STATUS_DONE;
    bool untouched = refused == targets->count || never_touched;
    return untouched ? STATUS_REFUSED : STATUS_FAILED;
}

/* A launcher or a helper that lacks the function, when another process has it. */
static bool is_no_news(const struct targets *targets, const struct member *member)
{
    const struct arguments *arguments = targets->arguments;
    if (perch_error_code(member->error) != PERCH_ERROR_NOT_FOUND || arguments->strict ||
        arguments->verbosity)
        return false;
    for (size_t i = 0; i < targets->count; i++)
        if (!targets->members[i].error)
            return true;
    return false;
}

int targets_report(const struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++) {
        const struct member *member = &targets->members[i];
        if (member->error && targets->count == 1)
            complain("%s", perch_error_message(member->error));
        else if (member->error && !is_no_news(targets, member))
            complain("skipped %d: %s", member->pid, perch_error_message(member->error));
    }
    return targets_status(targets, false);
}

static const char *code_name(enum perch_code code)
{
    static const char *const names[] = {
        "ok",      "argument",    "state",     "system",    "no_process",    "permission",
        "busy",    "unsupported", "stopped",   "seccomp",   "no_safe_point", "not_found",
        "address", "fault",       "tool_load", "tool_hook", "timeout",       "cancelled",
        "exited",  "execed",      "ptrace"};
    _Static_assert(COUNT_OF(names) == PERCH_ERROR_PTRACE + 1, "every code needs a name");
    return names[code];
}

static void print_json(const struct targets *targets, const struct query *query)
{
    fputs("{\"processes\": [", stdout);
    for (size_t i = 0; i < targets->count; i++) {
        const struct member *member = &targets->members[i];
        printf("%s\n  {\"pid\": %d, \"ok\": %s", i ? "," : "", member->pid,
               member->error ? "false" : "true");
        if (member->error) {
            printf(", \"error\": \"%s\", \"message\": ",
                   code_name(perch_error_code(member->error)));
            text_write_json(stdout, perch_error_message(member->error));
        } else if (query->print_json) {
            query->print_json(member);
        }
        putchar('}');
    }
    puts("\n]}");
}

int targets_query(const struct arguments *arguments, const struct query *query)
{
    struct targets targets;
    int status = report_error(targets_find(&targets, arguments));
    if (status != STATUS_DONE)
        return status;
    targets_run(&targets, query->step);
    if (arguments->json)
        print_json(&targets, query);
    for (size_t i = 0; i < targets.count; i++) {
        if (!arguments->json)
            query->print(&targets, &targets.members[i]);
        if (query->release)
            query->release(&targets.members[i]);
    }
    status = arguments->json || query->errors_are_results
                 ? targets_status(&targets, query->errors_are_results)
                 : targets_report(&targets);
    targets_free(&targets);
    return status;
}
