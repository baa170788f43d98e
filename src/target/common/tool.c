#include "target/common/tool.h"

#include "target/common/nursery.h"
#include "target/common/stream_use.h"

enum { LARGEST_THREAD_STRUCT = 1024 };

struct agent_host *tool_host;
ptrdiff_t tool_self_offset, tool_tid_offset;
static void (*tool_in_forked_child)(void);

int tool_fail(const char *text)
{
    tool_host->public.log(&tool_host->public, PERCH_LOG_ERROR, text);
    return 1;
}

uint64_t tool_number_option(const char *key)
{
    uint64_t number = 0;
    for (const char *digit = tool_host->public.option(&tool_host->public, key); digit && *digit;
         digit++)
        number = number * 10 + (uint64_t)(*digit - '0');
    return number;
}

/* Only whole words are tried: the upper half of a pointer could pass for an id. */
static bool find_tid_offset(void)
{
    const char *self = (const char *)LIBC(pthread_self)();
    int32_t tid = (int32_t)SYSTEM_CALL(SYS_gettid);
    tool_self_offset = self - (const char *)machine_thread_pointer();
    for (size_t at = 0; at < LARGEST_THREAD_STRUCT; at += sizeof(void *)) {
        if (*(const int32_t *)(const void *)(self + at) == tid) {
            tool_tid_offset = tool_self_offset + (ptrdiff_t)at;
            return true;
        }
    }
    return false;
}

static void after_fork(void)
{
    stream_forget_parent();
    if (tool_in_forked_child)
        tool_in_forked_child();
    nursery_enter();
}

void *tool_open(const struct perch_tool_host *host, size_t least_size,
                void (*in_forked_child)(void))
{
    tool_host = (struct agent_host *)host;
    void *stream = NULL;
    if (!nursery_leave_inherited()) {
        tool_fail("another perch records this process with the same tool, under --follow; wait "
                  "for that to end");
        return NULL;
    }
    nursery_split_off();
    if (tool_host->stream_size < least_size)
        tool_fail("this tool belongs to a command of perch's; run that, of the same release");
    else if (!find_tid_offset())
        tool_fail("the C library keeps its threads in a way that perch does not know");
    else if (!(stream = stream_adopt(tool_host->stream, tool_host->stream_size)))
        tool_fail("cannot map a page that is wiped on fork; perch needs Linux 4.14 or later");
    if (stream) {
        tool_host->stream = NULL;
        tool_in_forked_child = in_forked_child;
        tool_host->in_forked_child = after_fork;
    } else {
        nursery_end();
    }
    return stream;
}

void tool_close(void)
{
    stream_retire();
    nursery_end();
}
