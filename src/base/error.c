#include "base/error.h"

#include "base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

struct perch_error {
    enum perch_code code;
    int number;
    bool refusal;
    char message[2048];
};

static perch_error no_memory = {PERCH_ERROR_SYSTEM, ENOMEM, false, "perch ran out of memory"};

static perch_error *error_format(enum perch_code code, int number, const char *format,
                                 va_list arguments)
{
    perch_error *error = calloc(1, sizeof *error);
    if (!error)
        return &no_memory;
    error->code = code;
    error->number = number;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    if (number) {
        char buffer[128];
        size_t used = strlen(error->message);
        snprintf(error->message + used, sizeof error->message - used, ": %s",
                 strerror_r(number, buffer, sizeof buffer));
    }
    text_clean(error->message);
    return error;
}

perch_error *error_new(enum perch_code code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    perch_error *error = error_format(code, 0, format, arguments);
    va_end(arguments);
    return error;
}

perch_error *error_system(int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    perch_error *error = error_format(PERCH_ERROR_SYSTEM, number, format, arguments);
    va_end(arguments);
    return error;
}

perch_error *error_ptrace(int number, const char *action, pid_t tid)
{
    perch_error *error = error_system(number, "ptrace cannot %s thread %d", action, tid);
    if (error != &no_memory)
        error->code = PERCH_ERROR_PTRACE;
    return error;
}

perch_error *error_no_memory(void)
{
    return &no_memory;
}

perch_error *error_as_refusal(perch_error *error)
{
    if (error && error != &no_memory)
        error->refusal = true;
    return error;
}

perch_error *error_first(perch_error *earlier, perch_error *later)
{
    if (!earlier)
        return later;
    perch_error_free(later);
    return earlier;
}

bool error_discard(perch_error *error)
{
    bool success = !error;
    perch_error_free(error);
    return success;
}

perch_error *options_copy(void *ours, size_t our_size, const void *theirs)
{
    memset(ours, 0, our_size);
    if (!theirs)
        return NULL;
    size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof their_size || their_size > 4 * KIB)
        return error_new(PERCH_ERROR_ARGUMENT,
                         "the options have a size of %zu; set `size` to sizeof the struct",
                         their_size);
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return error_new(PERCH_ERROR_ARGUMENT,
                             "an option is newer than libperch %s; upgrade it", perch_version());
    memcpy(ours, theirs, MIN(our_size, their_size));
    return NULL;
}

const char *perch_version(void)
{
    return PERCH_VERSION;
}

enum perch_code perch_error_code(const perch_error *error)
{
    return error ? error->code : PERCH_OK;
}

const char *perch_error_message(const perch_error *error)
{
    return error ? error->message : "no error";
}

int perch_error_errno(const perch_error *error)
{
    return error ? error->number : 0;
}

bool perch_error_is_refusal(const perch_error *error)
{
    return error && error->refusal;
}

void perch_error_free(perch_error *error)
{
    if (error != &no_memory)
        free(error);
}
