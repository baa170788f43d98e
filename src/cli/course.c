#include "cli/course.h"

#include "cli/console.h"
#include "process/tree.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

bool is_natural_end(const perch_error *error)
{
    enum perch_code code = perch_error_code(error);
    return code == PERCH_ERROR_EXITED || code == PERCH_ERROR_EXECED || code == PERCH_ERROR_STATE;
}

static perch_error *start_member(const struct targets *targets, struct member *member)
{
    struct run *run = (struct run *)targets;
    if (console_stop_request(NULL))
        return error_as_refusal(error_new(PERCH_ERROR_CANCELLED, "interrupted before the attach"));
    perch_error *error = run->steps->start(run, member);
    member->active = !error;
    return error;
}

static perch_error *stop_member(const struct targets *targets, struct member *member)
{
    struct run *run = (struct run *)targets;
    return member->state ? run->steps->stop(run, member) : NULL;
}

static int open_pidfd(pid_t pid)
{
    return (int)syscall(SYS_pidfd_open, pid, 0);
}

static void say_end(const struct run *run, const perch_error *error)
{
    if (run->launch.pid > 0 && perch_error_code(error) == PERCH_ERROR_EXECED)
        say("the command replaced itself, as wrappers and `#!/usr/bin/env` do, and that ended the "
            "attachment; name the real program, as in `-- python3 script.py`");
    else
        say("%s", perch_error_message(error));
}

/* Returns the first real failure. `watched` has a slot for each member. */
static perch_error *poll_members(struct run *run, struct pollfd *watched, size_t *active)
{
    *active = 0;
    for (size_t i = 0; i < run->targets.count; i++) {
        struct member *member = &run->targets.members[i];
        perch_error *error = member->active ? run->steps->poll(run, member) : NULL;
        if (error && !is_natural_end(error))
            return error;
        if (error) {
            say_end(run, error);
            perch_error_free(error);
            member->active = false;
        }
        if (error || watched[i].revents) {
            close_variable(&watched[i].fd);
            watched[i] = (struct pollfd){.fd = -1};
        }
        *active += member->active;
    }
    return NULL;
}

static perch_error *wait_for_end(struct run *run, struct pollfd *watched)
{
    size_t count = run->targets.count, active = 1;
    uint64_t duration = run->targets.arguments->duration_ns, elapsed;
    perch_error *error = NULL;
    while (!error && active && !console_stop_request(NULL) &&
           (elapsed = now_ns() - run->started_at) < duration) {
        uint64_t step = MIN(duration - elapsed, run->tick_ns);
        struct timespec limit = {(time_t)(step / SECOND), (long)(step % SECOND)};
        if (ppoll(watched, count + 1, &limit, NULL) < 0 && errno != EINTR)
            return error_system(errno, "cannot wait for the targets");
        error = poll_members(run, watched, &active);
        if (!error && run->steps->tick)
            error = run->steps->tick(run);
    }
    return error;
}

/* A pidfd wakes us the moment that a target exits; on an older kernel the next tick finds out. */
static perch_error *watch_targets(struct run *run)
{
    size_t count = run->targets.count;
    AUTO_FREE struct pollfd *watched = calloc(count + 1, sizeof *watched);
    if (!watched)
        return error_no_memory();
    for (size_t i = 0; i < count; i++) {
        const struct member *member = &run->targets.members[i];
        watched[i] = (struct pollfd){member->active ? open_pidfd(member->pid) : -1, POLLIN, 0};
    }
    watched[count] = (struct pollfd){console_signal_fd(), POLLIN, 0};
    perch_error *error = wait_for_end(run, watched);
    for (size_t i = 0; i < count; i++)
        close_variable(&watched[i].fd);
    return error;
}

/* What was not found in a launcher is probably in its children. */
static void suggest_tree(const struct targets *targets)
{
    struct pid_list family = {0};
    if (targets->count == 1 && !targets->arguments->tree &&
        perch_error_code(targets->members[0].error) == PERCH_ERROR_NOT_FOUND &&
        pid_list_add(&family, targets->members[0].pid) &&
        error_discard(tree_add_descendants(&family)) && family.count > 1)
        say("process %d has children; --tree takes them too", family.ids[0]);
    pid_list_free(&family);
}

static int start_all(struct run *run)
{
    char *const *program = run->targets.arguments->program;
    if (program) {
        int status = report_error(launch_start(&run->launch, program, console_restore_signals));
        if (status != STATUS_DONE)
            return status;
        run->targets.members[0].pid = run->launch.pid;
    }
    int status = run->steps->prepare ? report_error(run->steps->prepare(run)) : STATUS_DONE;
    if (status == STATUS_DONE) {
        targets_run(&run->targets, start_member);
        status = targets_report(&run->targets);
        suggest_tree(&run->targets);
    }
    run->started_at = now_ns();
    if (status == STATUS_DONE && run->steps->begin)
        status = report_error(run->steps->begin(run));
    run->begun = status == STATUS_DONE;
    return MAX(status, report_error(launch_release(&run->launch, run->begun)));
}

static int stop_all(struct run *run)
{
    int status = STATUS_DONE;
    console_begin_shutdown();
    targets_run(&run->targets, stop_member);
    for (size_t i = 0; i < run->targets.count; i++) {
        const struct member *member = &run->targets.members[i];
        if (member->error && !is_natural_end(member->error)) {
            complain("%s", perch_error_message(member->error));
            status = STATUS_FAILED;
        } else if (member->error && member->active) {
            say_end(run, member->error);
        }
    }
    return status;
}

/* A signal that was meant for perch alone is passed on, as the command is what it stands for. */
static int await_program(pid_t pid, int signal)
{
    AUTO_CLOSE int pidfd = open_pidfd(pid);
    for (int status;;) {
        if (signal)
            kill(pid, signal);
        pid_t ended = waitpid(pid, &status, WNOHANG);
        if (ended < 0)
            return STATUS_FAILED;
        if (ended)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
        struct pollfd watched[] = {{pidfd, POLLIN, 0}, {console_signal_fd(), POLLIN, 0}};
        poll(watched, COUNT_OF(watched), pidfd < 0 ? 100 : -1);
        bool from_terminal;
        signal = console_stop_request(&from_terminal);
        signal = from_terminal ? 0 : signal;
        console_begin_shutdown();
    }
}

static int first_failure(int earlier, int later)
{
    return earlier != STATUS_DONE ? earlier : later;
}

int run_command(struct run *run, const struct arguments *arguments)
{
    int status = report_error(targets_find(&run->targets, arguments));
    if (status != STATUS_DONE)
        return status;
    status = start_all(run);
    if (status == STATUS_DONE && !run->immediate && arguments->duration_ns)
        status = report_error(watch_targets(run));
    bool from_terminal;
    int signal = console_stop_request(&from_terminal);
    console_show("");
    status = first_failure(status, stop_all(run));
    run->failed = status != STATUS_DONE;
    if (run->steps->finish)
        status = first_failure(status, report_error(run->steps->finish(run)));
    targets_free(&run->targets);
    status = console_close(status);
    if (run->launch.pid > 0)
        status = first_failure(status, await_program(run->launch.pid, from_terminal ? 0 : signal));
    return status;
}
