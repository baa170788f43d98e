#include "cli/keys.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <termios.h>
#include <unistd.h>

static struct {
    bool listening;
    pthread_t thread;
    int stop_fd;
    struct termios original;
    _Atomic enum row_order order;
} keys;

/* In the background, the terminal and what is typed on it are the shell's. */
static bool is_in_foreground(void)
{
    return tcgetpgrp(STDIN_FILENO) == getpgrp();
}

static void take_key(char key)
{
    static const char letters[ROW_ORDERS] = {'s', 't', 'c', 'n'};
    const char *letter = memchr(letters, key, sizeof letters);
    if (letter)
        keys.order = (enum row_order)(letter - letters);
    else if (key == 'q')
        kill(getpid(), SIGINT);
}

static void *read_keys(void *unused)
{
    struct pollfd watched[] = {{keys.stop_fd, POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}};
    while (!watched[0].revents && !(watched[1].revents & ~POLLIN)) {
        watched[1].revents = 0;
        poll(watched, is_in_foreground() ? 2 : 1, 500);
        char key;
        if (watched[1].revents == POLLIN && is_in_foreground() && read(STDIN_FILENO, &key, 1) == 1)
            take_key(key);
    }
    return unused;
}

static bool start_reading(void)
{
    if (tcgetattr(STDIN_FILENO, &keys.original) != 0 ||
        (keys.stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return false;
    if (pthread_create(&keys.thread, NULL, read_keys, NULL) == 0)
        return true;
    close(keys.stop_fd);
    return false;
}

/* The mode is set at each call, because a shell sets its own while perch is suspended. */
bool keys_listen(void)
{
    /* A pager at the other end of a pipe reads the same terminal. */
    if (!is_in_foreground() || !isatty(STDOUT_FILENO))
        return false;
    keys.listening = keys.listening || start_reading();
    struct termios mode = keys.original;
    mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    mode.c_cc[VMIN] = mode.c_cc[VTIME] = 0;
    return keys.listening && tcsetattr(STDIN_FILENO, TCSANOW, &mode) == 0;
}

enum row_order keys_order(void)
{
    return keys.order;
}

void keys_stop(void)
{
    if (!keys.listening)
        return;
    eventfd_write(keys.stop_fd, 1);
    pthread_join(keys.thread, NULL);
    close(keys.stop_fd);
    if (is_in_foreground())
        tcsetattr(STDIN_FILENO, TCSANOW, &keys.original);
    keys.listening = false;
}
