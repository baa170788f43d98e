/* Does unusual things to its own code and stack. It answers each order with "done". */
#include <dlfcn.h>
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))
#define CODE (PROT_READ | PROT_EXEC)

extern volatile unsigned long sink;
void grind(void);

enum { PADDING_PAGES = 200 };
__asm__(".pushsection .text; .balign 4096; padding: .fill 200 * 4096, 1, 0; .popsection");
extern char padding[] __attribute__((visibility("hidden")));

static void (*hot)(void); /* in place of `grind` */

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* It seldom reads its CPU clock, because that can make it lose the core before each tick. */
SEPARATE void work(long ms)
{
    for (long end = clock() + ms * 1000, left; (left = end - clock()) > 0;)
        for (long look = microseconds() + left; microseconds() < look;)
            hot ? hot() : grind();
}

SEPARATE void roomy(long ms)
{
    volatile char room[30000];
    room[0] = 1;
    work(ms);
    sink += (unsigned long)room[0];
}

static void split_text(long unused)
{
    (void)unused;
    size_t page = (size_t)getpagesize();
    char *start = padding + (page - (uintptr_t)padding % page) % page;
    for (char *at = start; at + page <= padding + (size_t)PADDING_PAGES * 4096; at += 2 * page) {
        mprotect(at, page, CODE | PROT_WRITE);
        *(volatile char *)at = 0;
    }
}

/* As is done for huge pages. The mprotect makes perf announce the anonymous memory. */
static int move_segment(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        if (!(segment->p_flags & PF_X) ||
            (uintptr_t)(hot ? (void *)hot : padding) - start >= segment->p_memsz)
            continue;
        size_t length = segment->p_memsz + start % (size_t)getpagesize();
        char *from = (char *)(start + segment->p_memsz - length);
        char *copy = mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(copy, from, length);
        __builtin___clear_cache(copy, copy + length);
        if (mprotect(copy, length, CODE) != 0 ||
            mremap(copy, length, length, MREMAP_MAYMOVE | MREMAP_FIXED, from) == MAP_FAILED ||
            mprotect(from, length, CODE | PROT_WRITE) != 0)
            abort();
    }
    return 0;
}

static void move_text(long unused)
{
    (void)unused;
    dl_iterate_phdr(move_segment, NULL);
}

static void *library;

static void load(long unused)
{
    (void)unused;
    library = dlopen("./libgrind.so", RTLD_NOW);
    hot = (void (*)(void))dlsym(library, "grind");
}

static void unload(long unused)
{
    (void)unused;
    dlclose(library);
}

SEPARATE static void template(void)
{
    for (int i = 0; i < 1000000; i++)
        __asm__ volatile("");
}

/* The test writes the map. */
static void generate(long unused)
{
    (void)unused;
    char *code = mmap(NULL, 4096, CODE | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (void *)template, 128);
    __builtin___clear_cache(code, code + 128);
    hot = (void (*)(void))code;
    dprintf(STDOUT_FILENO, "code at %lx\n", (unsigned long)code);
}

static void hide(long unused)
{
    (void)unused;
    prctl(PR_SET_DUMPABLE, 0);
}

int main(void)
{
    static const struct {
        const char *name;
        void (*run)(long);
    } actions[] = {{"work", work},           {"roomy", roomy}, {"split-text", split_text},
                   {"move-text", move_text}, {"load", load},   {"unload", unload},
                   {"generate", generate},   {"hide", hide}};
    char line[64];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    while (write(STDOUT_FILENO, "done\n", 5) == 5 && fgets(line, sizeof line, stdin)) {
        char *number = line;
        const char *name = strsep(&number, " ");
        for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
            if (number && strcmp(name, actions[i].name) == 0)
                actions[i].run(strtol(number, NULL, 10));
    }
    return 0;
}
