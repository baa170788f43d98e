#include "cli/console.h"

#include "base/text.h"
#include "base/wait.h"
#include "cli/commands.h"

#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    bool quiet;
    unsigned verbosity;
    int signal_fd, signal;
    bool from_terminal;
    uint64_t shutdown_at, progress_at;
    unsigned shown_lines;
    sigset_t original_mask;
    sighandler_t original_pipe, original_file_size, original_child;
    struct rlimit original_files;
} console = {.signal_fd = -1};

static void clear_block(void)
{
    if (console.shown_lines)
        fprintf(stderr, "\033[%uF\033[J", console.shown_lines);
    console.shown_lines = 0;
}

static void print_line(const char *format, va_list values)
{
    char text[4096];
    vsnprintf(text, sizeof text, format, values);
    pthread_mutex_lock(&lock);
    clear_block();
    fprintf(stderr, "perch: %s\n", text_clean(text));
    pthread_mutex_unlock(&lock);
}

void say(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    if (!console.quiet)
        print_line(format, values);
    va_end(values);
}

void complain(const char *format, ...)
{
    va_list values;
    va_start(values, format);
    print_line(format, values);
    va_end(values);
}

int report_error(perch_error *error)
{
    if (!error)
        return STATUS_DONE;
    complain("%s", perch_error_message(error));
    int status = perch_error_is_refusal(error) ? STATUS_REFUSED : STATUS_FAILED;
    perch_error_free(error);
    return status;
}

bool console_is_live(void)
{
    const char *terminal = getenv("TERM");
    return !console.quiet && terminal && strcmp(terminal, "dumb") != 0 &&
           tcgetpgrp(STDERR_FILENO) == getpgrp();
}

void console_show(const char *text)
{
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    unsigned most_lines = size.ws_row > 1 ? size.ws_row - 1U : 23;
    int most_columns = size.ws_col > 1 ? size.ws_col - 1 : 79;
    pthread_mutex_lock(&lock);
    clear_block();
    /* A line that wrapped or scrolled away could not be cleared again. */
    for (; *text && console.shown_lines < most_lines; console.shown_lines++) {
        int length = (int)strcspn(text, "\n");
        fprintf(stderr, "%.*s\n", MIN(length, most_columns), text);
        text += length + (text[length] != '\0');
    }
    pthread_mutex_unlock(&lock);
}

static void print_log(void *context, enum perch_log_level level, const char *text)
{
    (void)context;
    (level == PERCH_LOG_ERROR ? complain : say)("%s", text);
}

void console_open(const struct arguments *arguments)
{
    console.quiet = arguments->quiet;
    console.verbosity = arguments->verbosity;
    perch_set_log(MIN(PERCH_LOG_WARNING + arguments->verbosity, PERCH_LOG_DEBUG), print_log, NULL);

    sigset_t stopping;
    struct sigaction hangup;
    sigemptyset(&stopping);
    /* A report has nothing to undo in a target, and may simply be killed. */
    if (arguments->command->traits & TAKES_TARGETS) {
        sigaddset(&stopping, SIGINT);
        sigaddset(&stopping, SIGTERM);
        if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
            sigaddset(&stopping, SIGHUP);
    }
    sigprocmask(SIG_BLOCK, &stopping, &console.original_mask);
    console.signal_fd = signalfd(-1, &stopping, SFD_CLOEXEC | SFD_NONBLOCK);
    if (console.signal_fd < 0)
        sigprocmask(SIG_SETMASK, &console.original_mask, NULL);
    console.original_pipe = signal(SIGPIPE, SIG_IGN);
    console.original_file_size = signal(SIGXFSZ, SIG_IGN);
    console.original_child = signal(SIGCHLD, SIG_DFL);

    /* Each target takes a few descriptors, and perf one for every thread and processor. */
    if (getrlimit(RLIMIT_NOFILE, &console.original_files) == 0) {
        rlim_t most = console.original_files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){most, most});
    }
}

void console_restore_signals(void)
{
    signal(SIGPIPE, console.original_pipe);
    signal(SIGXFSZ, console.original_file_size);
    signal(SIGCHLD, console.original_child);
    sigprocmask(SIG_SETMASK, &console.original_mask, NULL);
    if (console.original_files.rlim_max)
        setrlimit(RLIMIT_NOFILE, &console.original_files);
}

int console_close(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    clearerr(stdout);
    /* A reader that has seen enough, such as head, is no failure. Some shells pipe by sockets. */
    struct stat output;
    if (fstat(STDOUT_FILENO, &output) == 0 &&
        (S_ISFIFO(output.st_mode) || S_ISSOCK(output.st_mode)))
        return status;
    complain("cannot write the results to stdout; is the disk full?");
    return status ? status : STATUS_FAILED;
}

int console_signal_fd(void)
{
    return console.signal_fd;
}

int console_stop_request(bool *from_terminal)
{
    pthread_mutex_lock(&lock);
    for (struct signalfd_siginfo info;
         read(console.signal_fd, &info, sizeof info) == sizeof info;) {
        /* timeout(1) and a closing terminal both send their one signal twice. */
        if (now_ns() - console.shutdown_at > SECOND / 4)
            console.signal = (int)info.ssi_signo;
        console.from_terminal = info.ssi_code == SI_KERNEL;
    }
    int signal = console.signal;
    if (from_terminal)
        *from_terminal = console.from_terminal;
    pthread_mutex_unlock(&lock);
    return signal;
}

void console_begin_shutdown(void)
{
    console.shutdown_at = console_stop_request(NULL) ? now_ns() : 0;
    console.signal = 0;
}

static bool show_progress(void *context, const char *what, uint64_t waited_ms)
{
    pthread_mutex_lock(&lock);
    uint64_t interval = MAX(2 * SECOND, waited_ms * MILLISECOND / 4);
    bool due = waited_ms >= 1000 && now_ns() - console.progress_at > interval;
    if (due)
        console.progress_at = now_ns();
    pthread_mutex_unlock(&lock);
    if (due)
        say("process %d: waiting for %s (%" PRIu64 " s); Ctrl-C gives up safely", *(pid_t *)context,
            what, waited_ms / 1000);
    return !console_stop_request(NULL);
}

static void show_message(void *context, enum perch_log_level level, const char *text)
{
    static const char *const labels[] = {"error: ", "warning: ", "", "debug: "};
    if (level < PERCH_LOG_DEBUG || console.verbosity)
        (level == PERCH_LOG_ERROR ? complain : say)("[%d] %s%s", *(pid_t *)context, labels[level],
                                                    text);
}

struct perch_attach_options console_attach_options(const struct arguments *arguments, pid_t *pid)
{
    uint64_t timeout_ms =
        arguments->timeout_ns == FOREVER ? 0 : arguments->timeout_ns / MILLISECOND;
    return (struct perch_attach_options){
        .size = sizeof(struct perch_attach_options),
        .flags = arguments->allow_seccomp ? PERCH_ALLOW_SECCOMP : 0,
        .timeout_ms = (uint32_t)timeout_ms,
        .on_message = show_message,
        .on_wait = show_progress,
        .context = pid,
    };
}
