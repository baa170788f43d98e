/*
 * A perch tool that reports how much the target's peak memory grew while it was attached.
 *
 *     cc -shared -fPIC -I include -o librss.so examples/rss.c
 *     perch attach -p PID --tool ./librss.so --option label=web -d 10s
 */
#include <perch/tool.h>

#include <stdio.h>
#include <sys/resource.h>

static const struct perch_tool_host *host;
static long peak_at_attach;

static long peak_kib(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_SELF, &usage) == 0 ? usage.ru_maxrss : -1;
}

int perch_tool_attach(const struct perch_tool_host *given)
{
    host = given;
    peak_at_attach = peak_kib();
    if (peak_at_attach >= 0)
        return 0;
    host->log(host, PERCH_LOG_ERROR, "getrusage failed");
    return 1;
}

int perch_tool_detach(void)
{
    const char *label = host->option(host, "label");
    long peak = peak_kib();
    char line[200];
    snprintf(line, sizeof line, "%s: peak memory is %ld KiB, up by %ld KiB",
             label ? label : "target", peak, peak - peak_at_attach);
    host->log(host, PERCH_LOG_INFO, line);
    return 0;
}
