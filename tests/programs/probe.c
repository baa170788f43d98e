/* A tool that notes its hooks on the target's stdout, and misbehaves as its options say. */
#include <perch/tool.h>

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifndef GREETING
#define GREETING "hello from the probe"
#endif

#ifdef UNRESOLVED
int symbol_defined_nowhere(void);
int (*reference)(void) = symbol_defined_nowhere;
#endif

extern pthread_mutex_t scenario_mutex __attribute__((weak));
static const struct perch_tool_host *host;

static void note(const char *line)
{
    (void)!write(STDOUT_FILENO, line, strlen(line));
}

__attribute__((constructor)) static void load(void)
{
    void *volatile block = malloc(5000);
    free(block);
    errno = EDOM;
    note("loaded\n");
}

/* "hang=HOOK" keeps that hook waiting for as long as the file named by "gate" exists. */
static int act(const char *hook)
{
    const char *hang = host->option(host, "hang"), *fail = host->option(host, "fail");
    if (hang && strcmp(hang, hook) == 0)
        note("hanging\n");
    while (hang && strcmp(hang, hook) == 0 && access(host->option(host, "gate"), F_OK) == 0)
        usleep(2000);
    if (!fail || strcmp(fail, hook) != 0)
        return 0;
    host->log(host, PERCH_LOG_ERROR, "told to fail");
    return 7;
}

#ifndef NO_HOOKS
int perch_tool_attach(const struct perch_tool_host *given)
{
    host = given;
    if (host->option(host, "lock") && &scenario_mutex && pthread_mutex_lock(&scenario_mutex) == 0) {
        note("locked\n");
        pthread_mutex_unlock(&scenario_mutex);
    }
    const char *text = host->option(host, "say");
    for (int i = 0; i < (host->option(host, "flood") ? 5000 : 1); i++)
        host->log(host, PERCH_LOG_INFO, text ? text : GREETING);
    int result = act("attach");
    if (result == 0)
        note("attached\n");
    return result;
}
#endif

int perch_tool_detach(void)
{
    int result = act("detach");
    note("detached\n");
    return result;
}
