#include "target/hooks/address_loads.h"

#include "machine_imports.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { LARGE_CODE = 2 << 20, PIECE = 128 << 10, FIRST_BYTES = 4096 };

static size_t index_of(const struct address_loads *loads, uintptr_t address)
{
    return (address - loads->low) / sizeof(void *);
}

/* `code` holds `size` bytes from `address` on. Only those before `starts` may start a load. */
static void scan_code(struct address_loads *loads, struct machine_scanner *scanner,
                      const unsigned char *code, uintptr_t address, size_t starts, size_t size)
{
    const size_t stride = MACHINE_CODE_STRIDE * MACHINE_CODE_STEP;
    uintptr_t shift = (uintptr_t)code - address;
    for (size_t at = 0; at < starts; at += stride) {
        if (at + stride + MACHINE_CODE_WINDOW <= size &&
            !machine_may_load_address(code + at, loads->low + shift, loads->high + shift))
            continue;
        for (size_t step = at; step < at + stride && step + MACHINE_CODE_WINDOW <= size;
             step += MACHINE_CODE_STEP) {
            uintptr_t read = machine_address_load(scanner, code + step) - shift;
            if (read >= loads->low && read <= loads->high && read % sizeof(void *) == 0)
                loads->loaded[index_of(loads, read)] = 1;
        }
    }
}

/* The first page has the headers and the build ID, by which a replaced file is told apart. */
static bool is_same_file(const struct library *library, long fd, unsigned char *buffer)
{
    return library->segments > (const ElfW(Phdr) *)library->start &&
           (uintptr_t)library->segments < library->start + FIRST_BYTES &&
           SYSTEM_CALL(SYS_pread64, fd, buffer, FIRST_BYTES) == FIRST_BYTES &&
           memcmp(buffer, (const void *)library->start, FIRST_BYTES) == 0;
}

/* Code that is read in place becomes resident, which would add 200 MiB to PyTorch. */
static bool scan_file(struct address_loads *loads, const struct library *library,
                      const ElfW(Phdr) * segment)
{
    const size_t capacity = PIECE + MACHINE_CODE_WINDOW + MACHINE_CODE_STRIDE;
    unsigned char *buffer = system_map(NULL, capacity);
    const char *path = library->is_program ? "/proc/thread-self/exe" : library->path;
    long fd = buffer ? SYSTEM_CALL(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat opened = {0}, now = {0};
    bool whole = SYSTEM_CALL(SYS_fstat, fd, &opened) == 0 && is_same_file(library, fd, buffer);
    /* aarch64 counts in pages, so the copy starts on one, as the code does. */
    size_t lead = segment->p_vaddr % FIRST_BYTES, total = lead + segment->p_filesz;
    struct machine_scanner scanner = {0};
    for (size_t done = 0; whole && done < total; done += PIECE) {
        size_t size = total - done < capacity ? total - done : capacity;
        whole = SYSTEM_CALL(SYS_pread64, fd, buffer, size, segment->p_offset - lead + done) ==
                (long)size;
        scan_code(loads, &scanner, buffer, library->bias + segment->p_vaddr - lead + done, PIECE,
                  size);
    }
    /* A program that closes what it does not own may have reused the number meanwhile. */
    bool ours = SYSTEM_CALL(SYS_fstat, fd, &now) == 0 && now.st_ino == opened.st_ino;
    if (ours)
        SYSTEM_CALL(SYS_close, fd);
    system_unmap(buffer, capacity);
    return whole && ours;
}

static void scan_segment(struct address_loads *loads, const struct library *library,
                         const ElfW(Phdr) * segment)
{
    uintptr_t start = library->bias + segment->p_vaddr;
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
        (segment->p_filesz > LARGE_CODE && scan_file(loads, library, segment)))
        return;
    if (segment->p_flags & PF_R)
        scan_code(loads, &(struct machine_scanner){0}, (const unsigned char *)start, start,
                  segment->p_filesz, segment->p_filesz);
    else /* Code that cannot be read may load any slot. */
        memset(loads->loaded, 1, index_of(loads, loads->high) + 1);
}

static bool scan(struct address_loads *loads, const struct library *library)
{
    struct slot slot;
    loads->low = UINTPTR_MAX;
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);) {
        uintptr_t address = (uintptr_t)slot.address;
        loads->low = address < loads->low ? address : loads->low;
        loads->high = address > loads->high ? address : loads->high;
    }
    if (loads->low > loads->high ||
        !(loads->loaded = system_map(NULL, index_of(loads, loads->high) + 1)))
        return false;
    for (size_t i = 0; i < library->segment_count; i++)
        scan_segment(loads, library, &library->segments[i]);
    return true;
}

bool address_loads_has(struct address_loads *loads, const struct library *library,
                       const struct slot *slot)
{
    return (!loads->loaded && !scan(loads, library)) ||
           loads->loaded[index_of(loads, (uintptr_t)slot->address)];
}

void address_loads_free(struct address_loads *loads)
{
    system_unmap(loads->loaded, index_of(loads, loads->high) + 1);
}
