/* rocprof-attach. Scripts wait for its lines on stdout, so they are upstream's, to the letter. */
#include "rocattach/command.h"

#include "base/wait.h"
#include "process/procfs.h"

#include <rocprofiler-sdk-rocattach/types.h>

#include <dlfcn.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>

typedef rocattach_status_t pid_function(int pid);

static pid_function *find_function(void *library, const char *name, bool tree)
{
    char full[64];
    snprintf(full, sizeof full, "rocattach_%s%s", name, tree ? "_tree" : "");
    pid_function *function = dlsym(library, full);
    if (!function)
        quit(1, "the attach library has no %s", full);
    return function;
}

/* Taken from before the attach, so that a signal during it still leads to a detach. */
static int take_signals(void)
{
    sigset_t set;
    struct sigaction hangup;
    sigemptyset(&set);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGTERM);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaddset(&set, SIGHUP);
    signal(SIGPIPE, SIG_IGN);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd >= 0)
        sigprocmask(SIG_BLOCK, &set, NULL);
    return fd;
}

static bool caught_signal(int fd)
{
    struct signalfd_siginfo info;
    if (read(fd, &info, sizeof info) != sizeof info)
        return false;
    printf("Caught signal %s\n", info.ssi_signo == SIGINT    ? "SIGINT"
                                 : info.ssi_signo == SIGTERM ? "SIGTERM"
                                                             : "SIGHUP");
    return true;
}

static bool got_enter(void)
{
    char byte;
    return read(STDIN_FILENO, &byte, 1) != 1 || byte == '\n';
}

static void wait_for_end(const struct settings *settings, int signal_fd)
{
    bool timed = settings->duration_ms >= 0;
    uint64_t end = timed ? now_ns() + (uint64_t)settings->duration_ms * MILLISECOND : UINT64_MAX;
    if (timed)
        printf("Attaching for %ld msec...\n", settings->duration_ms);
    else
        puts("Press Enter to detach...");
    for (uint64_t now; (now = now_ns()) < end;) {
        struct pollfd watched[] = {{signal_fd, POLLIN, 0}, {timed ? -1 : STDIN_FILENO, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), (int)MIN((end - now) / MILLISECOND + 1, 500));
        if ((watched[0].revents && caught_signal(signal_fd)) || (watched[1].revents && got_enter()))
            return;
        if (!procfs_live_thread(settings->pid)) {
            fprintf(stderr, "rocprof-attach: process %d has exited\n", settings->pid);
            return;
        }
    }
}

int main(int argc, char **argv)
{
    static struct settings settings;
    settings_read(&settings, argc, argv);
    setvbuf(stdout, NULL, _IOLBF, 0);
    /* Forwarded to the target, it would override the tool that was asked for. */
    if (getenv("ROCP_TOOL_LIBRARIES"))
        fputs("rocprof-attach: WARNING: ignoring ROCP_TOOL_LIBRARIES; use -t\n", stderr);
    unsetenv("ROCP_TOOL_LIBRARIES");
    setenv("ROCPROF_ATTACH_TOOL_LIBRARY", settings.tool, 1);

    printf("Attaching to PID %d using library %s\n", settings.pid, settings.library);
    void *library = dlopen(settings.library, RTLD_NOW);
    if (!library)
        quit(1, "cannot load the attach library: %s", dlerror());
    pid_function *attach = find_function(library, "attach", settings.children);
    pid_function *detach = find_function(library, "detach", settings.children);
    int signal_fd = take_signals();
    rocattach_status_t status = attach(settings.pid);
    if (status != ROCATTACH_STATUS_SUCCESS)
        quit(1, "attaching to process %d failed with status %d", settings.pid, status);
    printf("Attaching to PID %d using library %s :: success\n", settings.pid, settings.library);

    wait_for_end(&settings, signal_fd);
    puts("Detaching. Please wait, this can take up to 1-2 minutes");
    status = detach(settings.pid);
    if (status == ROCATTACH_STATUS_SUCCESS)
        printf("Detaching from PID %d using library %s :: success\n", settings.pid,
               settings.library);
    else if (status != ROCATTACH_STATUS_ERROR_PTRACE_PROCESS_NOT_FOUND)
        fprintf(stderr, "rocprof-attach: ERROR: detaching failed with status %d\n", status);
    return 0;
}
