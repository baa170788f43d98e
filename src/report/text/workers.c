#include "report/text/workers.h"

enum { SMALLEST_GROUP = 4, FEW_LINES = 32 };

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

/* A worker is the child of another row. Ranks stay apart, since their differences are the point. */
static uint64_t key_of(const struct process_row *process, const struct table *pids, bool by_program)
{
    if (process->parent_pid <= 0 || !table_find(pids, (uint64_t)process->parent_pid))
        return table_key(0, (uint64_t)process->id);
    const char *text = by_program && *process->program ? process->program : process->command;
    return table_key(hash_text(hash_text(HASH_SEED, process->host), text), (uint64_t)process->rank);
}

static size_t merge(struct process_total *totals, size_t count, const struct table *pids,
                    bool by_program)
{
    struct table groups = {0}; /* the size, and the place plus one */
    for (size_t i = 0; i < count; i++)
        table_add(&groups, key_of(totals[i].process, pids, by_program))->value +=
            1 + totals[i].others;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        struct entry *group = table_find(&groups, key_of(totals[i].process, pids, by_program));
        if (group->value < SMALLEST_GROUP || !group->extra) {
            totals[kept++] = totals[i];
            group->extra = kept;
            continue;
        }
        struct process_total *sum = &totals[group->extra - 1];
        sum->value += totals[i].value;
        sum->second_value += totals[i].second_value;
        sum->others += 1 + totals[i].others;
        sum->differ |= by_program;
    }
    table_free(&groups);
    return kept;
}

size_t group_workers(const struct report *report, struct process_total *totals, size_t count)
{
    if (report->full_names)
        return count;
    struct table pids = {0};
    for (size_t i = 0; i < count; i++)
        table_add(&pids, (uint64_t)MAX(totals[i].process->pid, 1));
    count = merge(totals, count, &pids, false);
    if (count > FEW_LINES)
        count = merge(totals, count, &pids, true);
    table_free(&pids);
    return count;
}

void print_workers(FILE *file, const struct process_total *total)
{
    const struct process_row *first = total->process;
    if (!total->others)
        fprintf(file, "%s %.40s\n", first->label, first->command);
    else
        fprintf(file, "%zu processes like %s: %.40s\n", total->others + 1, first->label,
                total->differ && *first->program ? file_name(first->program) : first->command);
}
