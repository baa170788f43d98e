/* Replacing a file only with a finished one. */
#include "report/output.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

perch_error *draft_create(struct draft *draft, const char *path)
{
    *draft = (struct draft){0};
    struct stat file;
    bool exists = stat(path, &file) == 0;
    if (exists && (S_ISDIR(file.st_mode) || access(path, W_OK) != 0))
        return error_system(S_ISDIR(file.st_mode) ? EISDIR : errno, "cannot write %s", path);
    if (!realpath(path, draft->final))
        snprintf(draft->final, sizeof draft->final, "%s", path);
    draft->in_place = exists && !S_ISREG(file.st_mode);
    if (draft->in_place && format_of(path) == FORMAT_DB)
        return error_new(PERCH_ERROR_ARGUMENT,
                         "cannot write %s: a recording must be a regular file", path);
    if (draft->in_place) {
        snprintf(draft->path, sizeof draft->path, "%s", path);
        return NULL;
    }
    for (int attempt = 0;; attempt++) {
        snprintf(draft->path, sizeof draft->path, "%.4000s.partial%.0d", draft->final, attempt);
        AUTO_CLOSE int fd = open(draft->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                 exists ? file.st_mode & 0777 : 0666);
        if (fd >= 0)
            return NULL;
        if (errno != EEXIST || attempt == 1000) {
            draft->path[0] = '\0';
            return error_system(errno, "cannot write %s", path);
        }
    }
}

perch_error *draft_publish(struct draft *draft)
{
    /* The journal of a recording that was cut off would be played back into its successor. */
    char journal[PATH_MAX + 16];
    snprintf(journal, sizeof journal, "%s-journal", draft->final);
    if (format_of(draft->final) == FORMAT_DB)
        unlink(journal);
    if (!draft->in_place && rename(draft->path, draft->final) != 0)
        return error_system(errno, "cannot rename %s to %s", draft->path, draft->final);
    draft->path[0] = '\0';
    return NULL;
}

void draft_discard(struct draft *draft)
{
    if (draft->path[0] && !draft->in_place)
        unlink(draft->path);
    draft->path[0] = '\0';
}
