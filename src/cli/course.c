#include "cli/course.h"

#include "cli/console.h"
#include "process/tree.h"

#include <poll.h>
#include <sys/wait.h>

static bool is_interrupted(void)
{
    return console_stop_request(NULL) != 0;
}

void course_member_left(struct run *run, struct member *member)
{
    struct course *course = run->context;
    const perch_error *error = member->error;
    if (!error || (member->is_followed && !member->was_open))
        return;
    enum perch_code code = perch_error_code(error);
    if (!is_natural_end(error)) {
        complain("%s", perch_error_message(error));
        course->failed = true;
    } else if (code == PERCH_ERROR_STATE ||
               (code == PERCH_ERROR_EXITED && !course->targets.arguments->follow)) {
        say("%s", perch_error_message(error));
    }
}

/* What was not found in a launcher is probably in its children. */
static void suggest_tree(const struct targets *targets)
{
    struct pid_list family = {0};
    if (targets->count == 1 && !targets->arguments->tree && !targets->arguments->follow &&
        perch_error_code(targets->members[0].error) == PERCH_ERROR_NOT_FOUND &&
        pid_list_add(&family, targets->members[0].pid) &&
        error_discard(tree_add_descendants(&family)) && family.count > 1)
        say("process %d has children; --tree takes them too", family.ids[0]);
    pid_list_free(&family);
}

/* A command that can take no tool, such as a static shell, may still start programs that can. */
static bool may_be_wrapper(const struct targets *targets)
{
    const struct arguments *arguments = targets->arguments;
    const perch_error *error = targets->members[0].error;
    return arguments->program && arguments->follow && !arguments->strict &&
           perch_error_code(error) == PERCH_ERROR_UNSUPPORTED && perch_error_is_refusal(error);
}

static int start_all(struct course *course)
{
    struct targets *targets = &course->targets;
    char *const *program = targets->arguments->program;
    if (program) {
        int status = report_error(launch_start(&course->launch, program, console_restore_signals));
        if (status != STATUS_DONE)
            return status;
        targets->members[0].pid = course->launch.pid;
    }
    int status = course->prepare ? report_error(course->prepare(course)) : STATUS_DONE;
    if (status == STATUS_DONE)
        status = report_error(run_start(&course->run, targets->members, targets->count));
    if (status == STATUS_DONE) {
        status = targets_report(targets);
        suggest_tree(targets);
        if (may_be_wrapper(targets))
            status = STATUS_DONE;
    }
    if (status == STATUS_DONE) {
        following_open(course);
        run_open(&course->run);
        status = report_error(course->begin(course));
    }
    course->begun = status == STATUS_DONE;
    return MAX(status, report_error(launch_release(&course->launch, course->begun)));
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

int course_run(struct course *course, const struct arguments *arguments)
{
    following_begin(course, arguments);
    int status = report_error(targets_find(&course->targets, arguments));
    if (status != STATUS_DONE) {
        following_free(&course->following);
        return status;
    }
    course->run = (struct run){.steps = &course->following.steps,
                               .context = course,
                               .is_prompt = arguments->follow,
                               .is_interrupted = is_interrupted,
                               .interrupt_fd = console_signal_fd()};
    status = start_all(course);
    if (status == STATUS_DONE && !course->immediate)
        status = report_error(run_watch(&course->run, arguments->duration_ns));
    following_close(course);
    if (course->close)
        course->close(course);
    run_close(&course->run);
    bool from_terminal;
    int signal = console_stop_request(&from_terminal);
    console_begin_shutdown();
    run_stop(&course->run);
    course->failed |= arguments->strict && course->following.refused;
    status = first_failure(status, course->failed ? STATUS_FAILED : STATUS_DONE);
    course->failed = status != STATUS_DONE;
    if (course->finish)
        status = first_failure(status, report_error(course->finish(course)));
    targets_free(&course->targets);
    following_free(&course->following);
    status = console_close(status);
    pid_t program = course->launch.pid;
    if (program > 0)
        status = first_failure(status, await_program(program, from_terminal ? 0 : signal));
    return status;
}
