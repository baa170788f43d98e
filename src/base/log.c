#include "base/log.h"

#include "base/text.h"

#include <pthread.h>
#include <stdarg.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sink {
    enum perch_log_level level;
    perch_log_fn *callback;
    void *context;
} sink;

void perch_set_log(enum perch_log_level level, perch_log_fn *callback, void *context)
{
    pthread_mutex_lock(&lock);
    sink = (struct sink){level, callback, context};
    pthread_mutex_unlock(&lock);
}

void log_line(enum perch_log_level level, const char *format, ...)
{
    pthread_mutex_lock(&lock);
    struct sink current = sink;
    pthread_mutex_unlock(&lock);
    if (!current.callback || level > current.level)
        return;
    char text[2560];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    current.callback(current.context, level, text_clean(text));
}
