#include "collect/perf_source.h"

#include "process/procfs.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum {
    STACK_BYTES = 40 * KIB,
    LARGEST_RING = 4 * MIB,
    SMALLEST_RING = 128 * KIB,
    ALL_RINGS = 64 * MIB
};

static int open_event(struct perf_engine *perf, pid_t tid, int processor, uint64_t period_ns)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = period_ns,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = MACHINE_PERF_REGISTERS,
        .sample_stack_user = STACK_BYTES,
        .inherit = 1,
        .inherit_thread = 1,
        .exclude_hv = 1,
        .exclude_callchain_kernel = 1,
    };
    for (;;) {
        attributes.exclude_kernel = !perf->includes_kernel;
        int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, processor, -1,
                              PERF_FLAG_FD_CLOEXEC);
        /* Time in the kernel takes privileges. Before Linux 5.13, children inherit too. */
        if (fd < 0 && errno == EACCES && perf->includes_kernel)
            perf->includes_kernel = false;
        else if (fd < 0 && errno == EINVAL && attributes.inherit_thread)
            attributes.inherit_thread = 0;
        else
            return fd;
    }
}

static perch_error *explain(int number)
{
    if (number == EACCES || number == EPERM || number == ENOSYS)
        return error_new(
            PERCH_ERROR_PERMISSION,
            "perf_event_open is forbidden (%s), by kernel.perf_event_paranoid, a seccomp "
            "filter or the target's owner; use --engine timer",
            strerror(number));
    return error_system(number, "perf cannot sample the target (try --engine timer)");
}

/* Returns an errno. The first thread's event on each processor gets the ring that all write to. */
static int open_processor(struct perf_engine *perf, const struct pid_list *threads, int processor,
                          uint64_t period_ns)
{
    int owner = -1;
    for (size_t i = 0; i < threads->count; i++) {
        int fd = open_event(perf, threads->ids[i], processor, period_ns);
        if (fd < 0 && (errno == ESRCH || errno == ENODEV))
            continue;
        if (fd < 0)
            return errno;
        *MUST_APPEND(perf->events, perf->event_count) = fd;
        if (owner >= 0) {
            if (ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, owner) != 0)
                return errno;
            continue;
        }
        void *ring =
            mmap(NULL, page_size() + perf->ring_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (ring == MAP_FAILED)
            return ENOMEM;
        *(void **)must_have(array_append(&perf->rings, &perf->ring_count, sizeof(void *))) = ring;
        owner = fd;
    }
    return 0;
}

perch_error *perf_open(struct perf_engine *perf, pid_t pid, uint64_t period_ns)
{
    long processors = sysconf(_SC_NPROCESSORS_CONF);
    /* An ordinary user's rings count as locked memory, which all targets must share. */
    size_t size = geteuid() == 0 ? LARGEST_RING : LARGEST_RING / 4;
    while (size > 4 * SMALLEST_RING && size * (size_t)processors > ALL_RINGS)
        size /= 2;
    int failure = ENOMEM;
    *perf = (struct perf_engine){0};
    for (; failure == ENOMEM && size >= SMALLEST_RING; size /= 2) {
        perf_close(perf);
        *perf = (struct perf_engine){.pid = pid, .ring_size = size, .includes_kernel = true};
        struct pid_list threads;
        failure = procfs_list(&threads, "/proc/%d/task", pid) ? 0 : errno;
        for (int processor = 0; !failure && processor < processors; processor++)
            failure = open_processor(perf, &threads, processor, period_ns);
        pid_list_free(&threads);
    }
    return failure ? error_as_refusal(explain(failure)) : NULL;
}

void perf_disable(struct perf_engine *perf)
{
    for (size_t i = 0; i < perf->event_count; i++)
        ioctl(perf->events[i], PERF_EVENT_IOC_DISABLE, 0);
}

void perf_close(struct perf_engine *perf)
{
    for (size_t i = 0; i < perf->ring_count; i++)
        munmap(perf->rings[i], page_size() + perf->ring_size);
    for (size_t i = 0; i < perf->event_count; i++)
        close(perf->events[i]);
    free(perf->rings);
    free(perf->events);
    *perf = (struct perf_engine){0};
}

struct perf_sample {
    struct perf_event_header header;
    uint32_t pid, tid;
    uint64_t abi;
    uint64_t registers[MACHINE_REGISTERS];
    uint64_t size;
    uint64_t stack[]; /* and after `size` bytes, how many of them are real */
};

static void take_record(struct perf_engine *perf, const uint64_t *words, perf_handler *handle,
                        void *context)
{
    const struct perf_sample *sample = (const struct perf_sample *)words;
    if (sample->header.type == PERF_RECORD_LOST)
        perf->lost += words[2];
    if (sample->header.type != PERF_RECORD_SAMPLE || sample->header.size < sizeof *sample ||
        (pid_t)sample->pid != perf->pid || sample->abi != PERF_SAMPLE_REGS_ABI_64)
        return;
    struct snapshot snapshot = {.stack = (const unsigned char *)sample->stack,
                                .stack_size = sample->size ? sample->stack[sample->size / 8] : 0};
    for (unsigned i = 0; i < MACHINE_REGISTERS; i++)
        snapshot.registers[machine_perf_register(i)] = sample->registers[i];
    handle(context, (pid_t)sample->tid, &snapshot);
}

void perf_read(struct perf_engine *perf, perf_handler *handle, void *context)
{
    static uint64_t record[UINT16_MAX / 8 + 1];
    for (size_t i = 0; i < perf->ring_count; i++) {
        struct perf_event_mmap_page *page = perf->rings[i];
        const char *data = (const char *)page + page_size();
        uint64_t head = __atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE);
        for (uint64_t tail = page->data_tail; tail < head;) {
            size_t at = tail % perf->ring_size;
            size_t size = ((const struct perf_event_header *)(const void *)(data + at))->size;
            size_t before_wrap = MIN(size, perf->ring_size - at);
            memcpy(record, data + at, before_wrap);
            memcpy((char *)record + before_wrap, data, size - before_wrap);
            tail += size;
            __atomic_store_n(&page->data_tail, tail, __ATOMIC_RELEASE);
            take_record(perf, record, handle, context);
        }
    }
}
