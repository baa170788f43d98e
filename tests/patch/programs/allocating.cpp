/* A program whose allocator is linked into it. It answers each "ACTION COUNT" with "done". */
#include "patched.h"

#include <csetjmp>
#include <cstdint>
#include <cstring>
#include <new>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#define KEPT extern "C" __attribute__((noinline))

static void *volatile sink;
static jmp_buf way_out;
static volatile bool jumps, looks_for_caller, has_seen_caller;

KEPT void allocate_once()
{
    sink = malloc(1);
}

#ifdef OWN_ALLOCATOR
/* As a profiling allocator does. */
static void follow_frames(void **frame)
{
    for (int depth = 0; depth < 8 && !has_seen_caller; depth++) {
        uintptr_t offset =
            reinterpret_cast<uintptr_t>(frame[1]) - reinterpret_cast<uintptr_t>(allocate_once);
        has_seen_caller = offset < 32;
        void **next = static_cast<void **>(frame[0]);
        if (next <= frame || next > frame + 4096)
            return;
        frame = next;
    }
}

/* Its entry points call each other, and its callers may rely on the registers that they spare. */
alignas(16) static char arena[64 << 20];
static size_t used;
static volatile size_t freed;

KEPT void *malloc(size_t size) noexcept
{
    if (looks_for_caller)
        follow_frames(static_cast<void **>(__builtin_frame_address(0)));
    if (size > sizeof arena - 32 - used)
        return nullptr;
    char *block = arena + used + 16;
    memcpy(block - 16, &size, sizeof size);
    used += 16 + (size + 15) / 16 * 16;
    return block;
}

KEPT void free(void *block) noexcept
{
    freed = freed + (block != nullptr);
}

KEPT void *calloc(size_t count, size_t size) noexcept
{
    return sink = malloc(count * size);
}

KEPT void *realloc(void *old, size_t size) noexcept
{
    size_t old_size = 0;
    void *block = malloc(size);
    if (old && block) {
        memcpy(&old_size, static_cast<char *>(old) - 16, sizeof old_size);
        memcpy(block, old, old_size < size ? old_size : size);
        free(old);
    }
    return block;
}

__attribute__((noinline)) void *operator new(size_t size)
{
    void *block = malloc(size);
    if (!block && jumps)
        longjmp(way_out, 1);
    return block ? block : throw std::bad_alloc();
}

void operator delete(void *block) noexcept
{
    free(block);
}

void operator delete(void *block, size_t) noexcept
{
    free(block);
}
#endif

KEPT void leak(long count)
{
    for (long i = 0; i < count; i++) {
        sink = malloc(1000);
        sink = calloc(10, 20);
        sink = realloc(sink, 300);
        sink = operator new(50);
    }
}

KEPT void churn(long count)
{
    for (long i = 0; i < count; i++) {
        sink = malloc(700);
        free(sink);
    }
}

__attribute__((noinline)) static void fail_deep_down()
{
    volatile char room[4096] = {0};
    sink = operator new (size_t{1} << (50 + room[0]));
    room[1] = 1;
}

KEPT void jump_out_of_allocator()
{
    jumps = true;
    if (!setjmp(way_out))
        fail_deep_down();
    jumps = false;
}

static void report_caller()
{
    looks_for_caller = true;
    allocate_once();
    looks_for_caller = false;
    puts(has_seen_caller ? "saw its caller" : "lost its caller");
}

/* Each on a stack of its own, and so with a new thread pointer. */
static void allocate_in_threads(size_t count)
{
    const size_t size = 64 << 10;
    auto *stacks = static_cast<char *>(mmap(nullptr, size + count * 256, PROT_READ | PROT_WRITE,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    for (size_t i = 0; i < count; i++) {
        pthread_attr_t attributes;
        pthread_t thread;
        pthread_attr_init(&attributes);
        pthread_attr_setstack(&attributes, stacks + i * 256, size);
        if (pthread_create(
                &thread, &attributes, [](void *) { return sink = malloc(1); }, nullptr) == 0)
            pthread_join(thread, nullptr);
    }
}

int main()
{
    char action[32];
    setvbuf(stdout, nullptr, _IOLBF, 0);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (long count; puts("done") && scanf("%31s %ld", action, &count) == 2;) {
        try {
            if (strcmp(action, "throw") == 0)
                sink = operator new(static_cast<size_t>(count) << 50);
            if (strcmp(action, "jump") == 0)
                jump_out_of_allocator();
            if (strcmp(action, "caller") == 0)
                report_caller();
            else if (strcmp(action, "threads") == 0)
                allocate_in_threads(static_cast<size_t>(count));
            else
                (strcmp(action, "leak") == 0 ? leak : churn)(count);
        } catch (const std::bad_alloc &) {
            puts("caught");
        }
    }
}
