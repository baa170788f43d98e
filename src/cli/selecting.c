#include "cli/selecting.h"

#include "base/wait.h"
#include "recording/selection.h"
#include "recording/summary.h"

#include <ctype.h>
#include <errno.h>
#include <time.h>

#define NS_PER_SECOND ((int64_t)SECOND)

enum { SECONDS_PER_DAY = 24 * 3600, LAST_YEAR = 2200 - 1900 };

static const char *from, *to, *kind;
static struct pid_list pids;
static struct words ranks, threads;
static struct selection selection;

const struct option_entry selecting_options[] = {
    {0, "from", "TIME", TEXT, &from,
     "leave out what came before: 90s from the start,\nor 14:05:30, or '2025-03-01 14:05'"},
    {0, "to", "TIME", TEXT, &to, "leave out what came after"},
    {'p', "pid", "PID[,PID...]", PIDS, &pids, "only these processes; repeatable"},
    {0, "rank", "RANKS", WORDS, &ranks, "only these ranks, such as 2 or 0-3,8; repeatable"},
    {0, "thread", "NAME|TID", WORDS, &threads,
     "only these threads; a name may be a glob; repeatable"},
    {0, "kind", "KIND", TEXT, &kind, "only what one command recorded, such as heap"},
    {0},
};

static bool parse_rank(const char **text, int64_t *rank)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return false;
    errno = 0;
    *rank = strtoll(*text, &end, 10);
    *text = end;
    return !errno;
}

static bool parse_ranks(const char *text)
{
    do {
        int64_t first, last;
        if (!parse_rank(&text, &first))
            return false;
        last = first;
        if (*text == '-') {
            text++;
            if (!parse_rank(&text, &last) || last < first)
                return false;
        }
        numbers_add(&selection.ranks, first, last);
    } while (*text++ == ',');
    return !text[-1];
}

/* Reads the time of day into `parts`, which has the date. A zone may follow it. */
static bool parse_time_of_day(const char *text, struct tm parts, int64_t *unix_ns)
{
    parts.tm_sec = 0;
    const char *rest = strptime(text, "%H:%M", &parts);
    if (rest && *rest == ':')
        rest = strptime(rest, ":%S", &parts);
    if (!rest || parts.tm_year < 70 || parts.tm_year > LAST_YEAR)
        return false;
    int64_t fraction = 0;
    if (*rest == '.')
        for (int64_t unit = NS_PER_SECOND / 10; isdigit((unsigned char)*++rest); unit /= 10)
            fraction += (*rest - '0') * unit;
    struct tm zone = {0};
    bool has_zone = *rest;
    if (has_zone && (!(rest = strptime(rest, " %z", &zone)) || *rest))
        return false;
    parts.tm_isdst = -1;
    *unix_ns =
        (has_zone ? timegm(&parts) - zone.tm_gmtoff : mktime(&parts)) * NS_PER_SECOND + fraction;
    return true;
}

/* A time without a date is the one nearest to the middle of the recording. */
static bool parse_clock(const char *text, int64_t middle_ns, int64_t *unix_ns)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest)
        return (*rest == ' ' || *rest == 'T') && parse_time_of_day(rest + 1, parts, unix_ns);
    bool found = false;
    for (int day = -1; day <= 1; day++) {
        int64_t candidate;
        time_t seconds = middle_ns / NS_PER_SECOND + (time_t)day * SECONDS_PER_DAY;
        if (!localtime_r(&seconds, &parts) || !parse_time_of_day(text, parts, &candidate))
            continue;
        if (!found || llabs(candidate - middle_ns) < llabs(*unix_ns - middle_ns))
            *unix_ns = candidate;
        found = true;
    }
    return found;
}

static bool parse_moment(const char *text, int64_t start_ns, int64_t end_ns, int64_t *unix_ns)
{
    uint64_t offset;
    *unix_ns = 0;
    if (!text)
        return true;
    if (!option_store(&(struct option_entry){.kind = DURATION, .value = &offset}, text))
        *unix_ns = add_or_saturate(start_ns, (int64_t)offset);
    else if (!parse_clock(text, MAX(start_ns / 2 + end_ns / 2, 0), unix_ns))
        return false;
    *unix_ns = MAX(*unix_ns, 1);
    return true;
}

int selecting_check(const struct arguments *arguments)
{
    const char *texts[] = {from, to};
    int64_t times[2], now = (int64_t)unix_time_ns();
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (!parse_moment(texts[i], now, now, &times[i]))
            return usage_error(arguments,
                               "--%s needs a time from the start, such as 90s, or a clock time, "
                               "such as 14:05:30, not '%.200s'",
                               i ? "to" : "from", texts[i]);
    if (from && to && !strchr(from, ':') && !strchr(to, ':') && times[0] >= times[1])
        return usage_error(arguments, "--from must come before --to");
    for (size_t i = 0; i < ranks.count; i++)
        if (!parse_ranks(ranks.items[i]))
            return usage_error(arguments, "--rank needs ranks, such as 2 or 0-3,8, not '%.200s'",
                               ranks.items[i]);
    for (size_t i = 0; i < pids.count; i++)
        numbers_add(&selection.pids, pids.ids[i], pids.ids[i]);
    selection.threads = threads.items;
    selection.thread_count = threads.count;
    return STATUS_DONE;
}

bool selecting_needs_times(void)
{
    return from || to;
}

static perch_error *select_kind(struct recording *recording)
{
    selection.processes.count = 0;
    sqlite3_stmt *row = db_query(recording, "SELECT id FROM processes WHERE kind = ?", "t", kind);
    while (db_next(recording, row))
        numbers_add(&selection.processes, db_int(row, 0), db_int(row, 0));
    if (selection.processes.count || recording->error)
        return recording_status(recording);
    struct kind kinds[MOST_KINDS];
    char names[MOST_KINDS * (sizeof kinds->name + 2)] = "nothing", *end = names;
    for (size_t i = 0, count = kinds_load(recording, kinds); i < count; i++)
        end = stpcpy(stpcpy(end, i ? ", " : ""), kinds[i].name);
    return error_new(PERCH_ERROR_ARGUMENT, "%s has no recording of the kind '%.40s'; it holds %s",
                     recording->name, kind, names);
}

perch_error *selecting_apply(struct recording *recording, bool without_events)
{
    int64_t start = recording_start(recording), end = recording_end(recording);
    if (!parse_moment(from, start, end, &selection.from_ns) ||
        !parse_moment(to, start, end, &selection.to_ns))
        return error_new(PERCH_ERROR_ARGUMENT, "%s has no date that a clock time could be on",
                         recording->name);
    perch_error *error = kind ? select_kind(recording) : NULL;
    if (error)
        return error;
    if (selection_is_everything(&selection))
        return recording_status(recording);
    selection.without_events = without_events;
    struct recording part;
    error = recording_select(&part, recording, &selection);
    recording_close(recording);
    *recording = part;
    return error;
}
