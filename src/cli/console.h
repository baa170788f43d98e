/* The command's dealings with its user: messages, progress, and signals that ask it to stop. */
#ifndef PERCH_CLI_CONSOLE_H
#define PERCH_CLI_CONSOLE_H

#include "cli/arguments.h"

/* Sets up logging and signals. */
void console_open(const struct arguments *arguments);

/* Flushes the results. Returns `status`, or STATUS_FAILED if they could not be written. */
int console_close(int status);

/* Gives a command that we start the signals that we were started with. */
void console_restore_signals(void);

/* Becomes readable on SIGINT, SIGTERM or SIGHUP. */
int console_signal_fd(void);

/* The latest such signal, or 0. `*from_terminal` says that the whole process group got it. */
int console_stop_request(bool *from_terminal);

/* From now on, only a further signal cancels a wait. */
void console_begin_shutdown(void);

PRINTF_LIKE(1) void say(const char *format, ...); /* unless quiet */
PRINTF_LIKE(1) void complain(const char *format, ...);

/* Prints and frees an error, or NULL. Returns the exit status that it stands for. */
int report_error(perch_error *error);

/* Replaces the block of text at the foot of a terminal. Any other message clears it. */
bool console_is_live(void);
void console_show(const char *text);

/* Options whose callbacks print for the process that `pid` points to. */
struct perch_attach_options console_attach_options(const struct arguments *arguments, pid_t *pid);

#endif
