#include "cli/second_source.h"

#include "cli/console.h"

void second_source_serve(struct second_source *second, struct run *run,
                         const struct collector_setup *first)
{
    if (second && !second->count) {
        second->setup = *first;
        second->setup.kind = second->kind;
        second->setup.settings = second->settings;
    }
    while (second && second->count < second->wanted->count) {
        struct member *member = must_have(calloc(1, sizeof *member));
        /* Until its start, a member's state is its setup. */
        *member = (struct member){second->wanted->ids[second->count], .state = &second->setup};
        *MUST_APPEND(second->members, second->count) = member;
        error_discard(run_add(run, member));
    }
}

const struct collector_setup *second_source_setup(const struct member *member,
                                                  const struct collector_setup *first)
{
    return member->state ? member->state : first;
}

bool second_source_lets_go(struct second_source *second, struct member *member)
{
    for (size_t i = 0; second && i < second->count; i++) {
        if (second->members[i] != member)
            continue;
        if (member->state == &second->setup)
            member->state = NULL;
        if (member->error && !is_natural_end(member->error))
            say("going on without %s for process %d: %s", second->kind->name, member->pid,
                perch_error_message(member->error));
        return true;
    }
    return false;
}

void second_source_own_up(const struct second_source *second, struct recording *recording)
{
    if (second && second->count)
        db_run(recording,
               "UPDATE processes AS first SET (force, pause_ns) = (SELECT 'load', "
               "max(first.pause_ns, max(pause_ns)) FROM processes WHERE kind = ?1 AND "
               "pid = first.pid) WHERE kind != ?1 AND pid IN "
               "(SELECT pid FROM processes WHERE kind = ?1 AND force = 'load')",
               "t", second->kind->name);
}

void second_source_free(struct second_source *second)
{
    for (size_t i = 0; second && i < second->count; i++) {
        perch_error_free(second->members[i]->error);
        free(second->members[i]);
    }
    if (second)
        free(second->members);
}
