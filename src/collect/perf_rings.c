#include "collect/perf_rings.h"

#include "process/procfs.h"
#include "wire/stream.h"

#include <errno.h>
#include <limits.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>

/* A ring should hold this much time, as long as all of them together stay modest. */
#define RING_TIME (400 * MILLISECOND)

enum {
    SMALLEST_RING = 128 * KIB,
    MODEST_RING = 512 * KIB,
    LARGEST_RING = 16 * MIB,
    ALL_RINGS = 64 * MIB,
    LARGEST_SAMPLE = PERF_STACK_BYTES + 512,
    LARGEST_MAPPING_RECORD = PATH_MAX + 128,
    FORMAT_LOST = 1 << 4, /* PERF_FORMAT_LOST, which headers before Linux 6.0 lack */
};

static struct perf_event_attr attributes_for(const struct perf_rings *rings, uint64_t period_ns)
{
    bool samples = period_ns != NO_SAMPLES;
    return (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof(struct perf_event_attr),
        .config = samples ? PERF_COUNT_SW_TASK_CLOCK : PERF_COUNT_SW_DUMMY,
        .sample_period = period_ns,
        .sample_type =
            PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .read_format = rings->counts_losses ? FORMAT_LOST : 0,
        .sample_regs_user = MACHINE_PERF_REGISTERS,
        .sample_stack_user = PERF_STACK_BYTES,
        .disabled = 1,
        .inherit = 1,
        .inherit_thread = rings->inherits_by_thread,
        .exclude_kernel = !rings->includes_kernel,
        .exclude_hv = 1,
        .inherit_stat = samples && rings->follows,
        .task = 1,
        .mmap = samples,
        .mmap2 = samples,
        .comm = 1,
        .comm_exec = 1,
        .sample_id_all = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
}

static int open_event(struct perf_event_attr attributes, pid_t tid, int processor)
{
    return (int)syscall(SYS_perf_event_open, &attributes, tid, processor, -1, PERF_FLAG_FD_CLOEXEC);
}

/* An event on perch itself, never enabled, owns each ring. It also finds out what is allowed. */
static int open_owner(struct perf_rings *rings, int processor, uint64_t period_ns)
{
    for (;;) {
        struct perf_event_attr attributes = attributes_for(rings, period_ns);
        int fd = open_event(attributes, getpid(), processor);
        /* Time in the kernel takes privileges. The other two came with Linux 6.0 and 5.13. */
        if (fd < 0 && errno == EACCES && rings->includes_kernel)
            rings->includes_kernel = false;
        else if (fd < 0 && errno == EINVAL && rings->counts_losses)
            rings->counts_losses = false;
        else if (fd < 0 && errno == EINVAL && rings->inherits_by_thread)
            rings->inherits_by_thread = false;
        else
            return fd;
    }
}

static void close_rings(struct perf_rings *rings)
{
    for (size_t i = 0; i < rings->count; i++) {
        if (rings->items[i].page)
            munmap(rings->items[i].page, page_size() + rings->size);
        close(rings->items[i].fd);
    }
    free(rings->items);
    rings->items = NULL;
    rings->count = 0;
}

/* Returns an errno. ENODEV is for a processor that is offline, or for all if there is no perf. */
static int open_rings(struct perf_rings *rings, int processors, uint64_t period_ns)
{
    rings->includes_kernel = true;
    /* A count for each event would mix up a process with its descendants. */
    rings->counts_losses = rings->inherits_by_thread = !rings->follows;
    for (int processor = 0; processor < processors; processor++) {
        int fd = open_owner(rings, processor, period_ns);
        if (fd < 0 && errno == ENODEV)
            continue;
        if (fd < 0)
            return errno;
        struct perf_ring *ring = MUST_APPEND(rings->items, rings->count);
        *ring = (struct perf_ring){.processor = processor, .fd = fd};
        void *page =
            mmap(NULL, page_size() + rings->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (page == MAP_FAILED)
            return errno == EPERM ? ENOMEM : errno;
        ring->page = page;
    }
    return rings->count ? 0 : ENODEV;
}

static int make_rings(struct perf_rings *rings, uint64_t period_ns)
{
    size_t processors = (size_t)sysconf(_SC_NPROCESSORS_CONF),
           size = period_ns == NO_SAMPLES ? SMALLEST_RING : MODEST_RING;
    while (period_ns != NO_SAMPLES && size < LARGEST_RING &&
           size / LARGEST_SAMPLE * period_ns < RING_TIME && 2 * size * processors <= ALL_RINGS)
        size *= 2;
    int failure = ENOMEM;
    for (; failure == ENOMEM && size >= SMALLEST_RING; size /= 2) {
        rings->size = size;
        if ((failure = open_rings(rings, (int)processors, period_ns)))
            close_rings(rings);
    }
    return failure;
}

int perf_rings_join(struct perf_rings *rings, uint64_t period_ns)
{
    pthread_mutex_lock(&rings->lock);
    int failure = rings->users ? 0 : make_rings(rings, period_ns);
    rings->users += !failure;
    pthread_mutex_unlock(&rings->lock);
    return failure;
}

void perf_rings_leave(struct perf_rings *rings)
{
    pthread_mutex_lock(&rings->lock);
    if (--rings->users == 0) {
        close_rings(rings);
        table_free(&rings->sources);
    }
    pthread_mutex_unlock(&rings->lock);
}

static int open_into_ring(const struct perf_rings *rings, const struct perf_ring *ring, pid_t tid,
                          uint64_t period_ns)
{
    int fd = open_event(attributes_for(rings, period_ns), tid, ring->processor);
    if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) == 0)
        return fd;
    int failure = errno;
    close(fd);
    errno = failure;
    return -1;
}

/* A thread may end, and a processor go offline, at any time. */
int perf_rings_open_events(const struct perf_rings *rings, pid_t pid, uint64_t period_ns,
                           int **events, size_t *count)
{
    struct pid_list threads;
    int failure = procfs_list(&threads, "/proc/%d/task", pid) ? 0 : errno;
    int excuse = ESRCH;
    size_t before = *count;
    for (size_t i = 0; !failure && i < threads.count * rings->count; i++) {
        int fd = open_into_ring(rings, &rings->items[i % rings->count],
                                threads.ids[i / rings->count], period_ns);
        if (fd >= 0)
            *MUST_APPEND(*events, *count) = fd;
        else if (errno == ESRCH || errno == ENODEV)
            excuse = errno;
        else
            failure = errno;
    }
    pid_list_free(&threads);
    return failure || *count > before ? failure : excuse;
}

/* ---- Reading ---- */

/* Records are whole words, so no word is split by the end of the ring. */
static const void *word_at(const struct perf_rings *rings, const struct perf_ring *ring,
                           uint64_t position)
{
    return (const char *)ring->page + page_size() + (position & (rings->size - 1));
}

static struct perf_origin origin_at(const struct perf_rings *rings, const struct perf_ring *ring,
                                    uint64_t position)
{
    const struct perf_event_header *header = word_at(rings, ring, position);
    struct perf_origin origin;
    position += header->type == PERF_RECORD_SAMPLE ? sizeof *header : header->size - sizeof origin;
    memcpy(&origin, word_at(rings, ring, position), sizeof(uint64_t));
    memcpy(&origin.time, word_at(rings, ring, position + sizeof(uint64_t)), sizeof origin.time);
    return origin;
}

/* Only a record that wraps round the end is copied. */
static struct perf_record record_at(const struct perf_rings *rings, const struct perf_ring *ring,
                                    uint64_t position)
{
    static uint64_t joined[UINT16_MAX / sizeof(uint64_t) + 1];
    struct perf_record record = {word_at(rings, ring, position), origin_at(rings, ring, position),
                                 false};
    size_t size = record.header->size, room = rings->size - (position & (rings->size - 1));
    if (size > room) {
        memcpy(joined, record.header, room);
        memcpy((char *)joined + room, word_at(rings, ring, 0), size - room);
        record.header = (const void *)joined;
    }
    return record;
}

/*
 * The time comes first. A mapping is recorded before its code can run, so each sample up to that
 * time finds the mappings that it needs, whichever ring they are in.
 */
void perf_rings_look(struct perf_rings *rings)
{
    rings->looked_at = now_ns();
    for (struct perf_ring *ring = rings->items; ring < rings->items + rings->count; ring++) {
        ring->head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
        uint64_t room = rings->size - (ring->head - ring->page->data_tail);
        ring->brimful = room < LARGEST_MAPPING_RECORD;
    }
}

void perf_rings_preview(struct perf_rings *rings, perf_record_handler *handle, void *context)
{
    for (struct perf_ring *ring = rings->items; ring < rings->items + rings->count; ring++) {
        for (uint64_t position = ring->page->data_tail; position < ring->head;) {
            struct perf_record record = record_at(rings, ring, position);
            handle(context, &record);
            position += record.header->size;
        }
    }
}

static uint64_t time_of_next(const struct perf_rings *rings, const struct perf_ring *ring)
{
    uint64_t tail = ring->page->data_tail;
    return tail < ring->head ? origin_at(rings, ring, tail).time : UINT64_MAX;
}

bool perf_rings_read(struct perf_rings *rings, perf_record_handler *handle, void *context)
{
    AUTO_FREE uint64_t *times = must_have(calloc(rings->count, sizeof *times));
    AUTO_FREE bool *was_full = must_have(calloc(rings->count, sizeof *was_full));
    for (size_t i = 0; i < rings->count; i++) {
        const struct perf_ring *ring = &rings->items[i];
        times[i] = time_of_next(rings, ring);
        was_full[i] = rings->size - (ring->head - ring->page->data_tail) < LARGEST_SAMPLE;
    }
    bool gap = false;
    for (;;) {
        size_t first = 0;
        for (size_t i = 1; i < rings->count; i++)
            first = times[i] < times[first] ? i : first;
        if (times[first] > rings->looked_at)
            break;
        struct perf_ring *ring = &rings->items[first];
        uint64_t tail = ring->page->data_tail;
        struct perf_record record = record_at(rings, ring, tail);
        record.after_gap = gap;
        handle(context, &record);
        tail += record.header->size;
        __atomic_store_n(&ring->page->data_tail, tail, __ATOMIC_RELEASE);
        times[first] = time_of_next(rings, ring);
        gap |= ring->brimful && tail == ring->head;
        /* The kernel tells of its losses just before the next record that fits. */
        ring->owes_count = was_full[first];
    }
    return gap;
}
