#include "cli/output_names.h"

#include "cli/console.h"
#include "collect/collector.h"
#include "process/job.h"
#include "report/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>

enum { MOST_RIVALS = 100000, LONGEST_TURN_MS = 2000 };

/* Unix time, or UINT64_MAX if perch is no rank. A rank may be over before another begins. */
static uint64_t start_of_own_job(void)
{
    struct task_stat launcher;
    struct timespec up;
    if (!procfs_stat(job_launcher_of(getpid()), &launcher) || clock_gettime(CLOCK_BOOTTIME, &up))
        return UINT64_MAX;
    uint64_t booted = unix_time_ns() - ((uint64_t)up.tv_sec * SECOND + (uint64_t)up.tv_nsec);
    return booted + launcher.start_time * (SECOND / (uint64_t)sysconf(_SC_CLK_TCK));
}

/* A lock on one byte of the folder stands for a name. It leaves no file, and ends with perch. */
static struct flock lock_for(const char *path, short type)
{
    uint64_t hash = hash_bytes(HASH_SEED, file_name(path), strlen(file_name(path)));
    return (struct flock){.l_type = type, .l_start = (off_t)(hash >> 2), .l_len = 1};
}

static bool is_taken(int folder, const char *path, uint64_t keep_since)
{
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && !S_ISREG(file.st_mode))
        return false;
    struct flock lock = lock_for(path, F_WRLCK);
    return (fcntl(folder, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) ||
           (exists &&
            (uint64_t)file.st_mtim.tv_sec * SECOND + (uint64_t)file.st_mtim.tv_nsec >= keep_since);
}

static void take_turn(int folder)
{
    for (int waited = 0;
         flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && waited < LONGEST_TURN_MS;
         waited++)
        sleep_ns(MILLISECOND);
}

/* Where there can be no lock, the name passes; what cannot be written is refused later. */
static bool claim_path(struct output_names *names, const char *path, uint64_t keep_since)
{
    char folder_path[PATH_MAX + 1];
    snprintf(folder_path, sizeof folder_path, "%.*s.", (int)(file_name(path) - path), path);
    int folder = open(folder_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return true;
    *MUST_APPEND(names->folders, names->folder_count) = folder;
    take_turn(folder);
    bool is_free = !is_taken(folder, path, keep_since);
    struct flock lock = lock_for(path, F_RDLCK);
    if (is_free)
        fcntl(folder, F_OFD_SETLK, &lock);
    flock(folder, LOCK_UN);
    return is_free;
}

/* Claims all the names that the pattern takes among the targets, or none. */
static bool claim_pattern(struct output_names *names, const struct targets *targets,
                          const char *pattern, uint64_t keep_since)
{
    size_t before = names->folder_count;
    struct table seen = {0};
    bool is_free = true;
    for (size_t i = 0; is_free && i < targets->count; i++) {
        char path[PATH_MAX];
        pid_t pid = targets->members[i].pid;
        output_expand(pattern, host_name(), pid, strstr(pattern, "%r") ? job_rank_of(pid) : -1,
                      path);
        if (!table_add(&seen, table_key(hash_bytes(HASH_SEED, path, strlen(path)), 0))->value++)
            is_free = claim_path(names, path, keep_since);
    }
    table_free(&seen);
    while (!is_free && names->folder_count > before)
        close(names->folders[--names->folder_count]);
    return is_free;
}

static char *with_number(const char *pattern, int number)
{
    size_t stem = format_of(pattern) == FORMAT_PPROF ? strlen(pattern) - strlen(".pb.gz")
                                                     : (size_t)(strrchr(pattern, '.') - pattern);
    char *numbered = NULL;
    if (asprintf(&numbered, "%.*s-%d%s", (int)stem, pattern, number, pattern + stem) < 0)
        numbered = NULL;
    return must_have(numbered);
}

static bool is_repeated(const struct words *outputs, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(outputs->items[i], outputs->items[index]) == 0)
            return true;
    return false;
}

void output_names_claim(struct output_names *names, const struct targets *targets)
{
    const struct words *outputs = &targets->arguments->outputs;
    for (size_t i = 0; i < outputs->count; i++) {
        const char *pattern = outputs->items[i];
        if (is_repeated(outputs, i) ||
            claim_pattern(names, targets, pattern,
                          strstr(pattern, "%r") ? start_of_own_job() : UINT64_MAX))
            continue;
        /* The user has not asked for this name, so it replaces no file of any age. */
        char *numbered = with_number(pattern, 2);
        for (int number = 3; number < MOST_RIVALS && !claim_pattern(names, targets, numbered, 0);
             number++) {
            free(numbered);
            numbered = with_number(pattern, number);
        }
        complain("another run writes %s, so this one writes %s; %%p in the name keeps them apart",
                 pattern, numbered);
        outputs->items[i] = *MUST_APPEND(names->patterns, names->pattern_count) = numbered;
    }
}

void output_names_release(struct output_names *names)
{
    for (size_t i = 0; i < names->folder_count; i++)
        close(names->folders[i]);
    for (size_t i = 0; i < names->pattern_count; i++)
        free(names->patterns[i]);
    free(names->folders);
    free(names->patterns);
}
