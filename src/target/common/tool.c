#include "target/common/tool.h"

#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { LARGEST_THREAD_STRUCT = 1024 };

struct tool_state *tool_state;
struct agent_host *tool_host;
ptrdiff_t tool_tid_offset;
static size_t size;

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
    const char *self = (const char *)pthread_self();
    int32_t tid = (int32_t)syscall(SYS_gettid);
    for (size_t at = 0; at < LARGEST_THREAD_STRUCT; at += sizeof(void *)) {
        if (*(const int32_t *)(const void *)(self + at) == tid) {
            tool_tid_offset = self + at - (const char *)machine_thread_pointer();
            return true;
        }
    }
    return false;
}

static void *map_private(void *address, size_t length)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    return mmap(address, length, PROT_READ | PROT_WRITE, flags, -1, 0);
}

static bool make_state(void)
{
    void *page = map_private(NULL, sizeof *tool_state);
    if (page == MAP_FAILED)
        return false;
    if (madvise(page, sizeof *tool_state, MADV_WIPEONFORK) != 0) {
        munmap(page, sizeof *tool_state);
        return false;
    }
    tool_state = page;
    return true;
}

void *tool_open(const struct perch_tool_host *host, size_t stream_size)
{
    tool_host = (struct agent_host *)host;
    size = tool_host->stream_size;
    const char *problem = NULL;
    if (size < stream_size)
        problem = "this tool belongs to a command of perch's; run that, of the same release";
    else if (!find_tid_offset())
        problem = "the C library keeps its threads in a way that perch does not know";
    else if (!tool_state && !make_state())
        problem = "cannot map a page that is wiped on fork; perch needs Linux 4.14 or later";
    else if (!tool_state->home)
        tool_state->home = tool_host->stream;
    else if (mremap(tool_host->stream, size, size, MREMAP_MAYMOVE | MREMAP_FIXED,
                    tool_state->home) == MAP_FAILED)
        problem = "cannot move the shared memory into place";
    if (problem) {
        tool_fail(problem);
        return NULL;
    }
    tool_host->stream = NULL;
    return tool_state->home;
}

void tool_begin(void)
{
    tool_state->stream = tool_state->home;
}

void tool_close(void)
{
    tool_state->stream = NULL;
    if (map_private(tool_state->home, size) != MAP_FAILED)
        madvise(tool_state->home, size, MADV_DONTDUMP);
}
