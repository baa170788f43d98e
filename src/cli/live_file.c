#include "cli/live_file.h"

#include "cli/console.h"
#include "collect/collector.h"
#include "process/job.h"

#include <sys/stat.h>
#include <time.h>

/* Sets `*single` if the pattern gives all members the same name, which is then in `path`. */
static perch_error *check_writable(const char *pattern, const struct targets *targets,
                                   char path[PATH_MAX], bool *single)
{
    char previous[PATH_MAX] = "";
    *single = true;
    for (size_t i = 0; i < targets->count; i++) {
        pid_t pid = targets->members[i].pid;
        output_expand(pattern, host_name(), pid, strstr(pattern, "%r") ? job_rank_of(pid) : -1,
                      path);
        if (strcmp(path, previous) == 0)
            continue;
        struct draft draft;
        perch_error *error = draft_create(&draft, path);
        draft_discard(&draft);
        if (error)
            return error;
        *single = i == 0;
        memcpy(previous, path, sizeof previous);
    }
    if (targets->arguments->follow && (strstr(pattern, "%p") || strstr(pattern, "%r")))
        *single = false;
    return NULL;
}

/* In the folder of `beside`. perch's own pid and host keep runs that start together apart. */
static void make_fresh_name(const struct arguments *arguments, const char *beside,
                            char path[PATH_MAX])
{
    char stamp[32];
    struct tm parts;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&now, &parts));
    int folder = starts_with(beside, "/dev/") ? 0 : (int)(file_name(beside) - beside);
    for (int attempt = 0; attempt == 0 || access(path, F_OK) == 0; attempt++)
        snprintf(path, PATH_MAX, "%.*sperch-%s-%s-%s%s%d%.0d.db", folder, beside, arguments->name,
                 stamp, arguments->slurm_job ? host_name() : "", arguments->slurm_job ? "-" : "",
                 getpid(), -attempt);
}

perch_error *live_file_create(struct live_file *file, const struct targets *targets)
{
    const struct words *outputs = &targets->arguments->outputs;
    if (file->in_memory)
        return recording_create(&file->recording, "", "the temporary recording");
    char path[PATH_MAX] = "", name[PATH_MAX] = "";
    for (size_t i = 0; i < outputs->count; i++) {
        bool single;
        perch_error *error = check_writable(outputs->items[i], targets, path, &single);
        if (error)
            return error;
        if (!file->pattern && single && format_of(path) == FORMAT_DB) {
            file->pattern = outputs->items[i];
            memcpy(name, path, sizeof name);
        }
    }
    file->temporary = outputs->count && !file->pattern;
    if (!file->pattern)
        make_fresh_name(targets->arguments, path, name);
    struct stat old;
    bool precious = stat(name, &old) == 0 && old.st_size > 0;
    perch_error *error = draft_create(&file->draft, name);
    if (error && !outputs->count) {
        perch_error *hint =
            error_new(perch_error_code(error), "%s; name another place with -o FILE.db",
                      perch_error_message(error));
        perch_error_free(error);
        return hint;
    }
    if (!error && !precious && !(error = draft_publish(&file->draft)))
        memcpy(file->draft.path, file->draft.final, sizeof file->draft.path);
    return error ? error : recording_create_live(&file->recording, file->draft.path, name);
}

perch_error *live_file_close(struct live_file *file, bool has_data, bool succeeded)
{
    struct draft *draft = &file->draft;
    perch_error *error = has_data && !file->in_memory && !file->recording.error
                             ? recording_finish(&file->recording)
                             : NULL;
    recording_close(&file->recording);
    if (file->in_memory)
        return error;
    if (!has_data || (succeeded && file->temporary)) {
        draft_discard(draft);
        return error;
    }
    if (!succeeded || error) {
        complain("what was recorded is in %s", draft->path);
        return error;
    }
    error = draft_publish(draft);
    if (!error)
        (file->pattern ? say : complain)("saved the recording as %s", draft->final);
    return error;
}
