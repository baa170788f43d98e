#include "target/hooks/address_loads.h"

#include "machine_imports.h"
#include "target/hooks/registry.h"

#include <fcntl.h>
#include <sys/stat.h>

enum { LARGE_CODE = 2 << 20, PIECE = 128 << 10, FIRST_BYTES = 4096 };
enum { CALLED = 1, LOADED = 2 };

static struct {
    long fd;
    _Atomic uint64_t inode; /* 0 if none is open */
} open_file;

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
    scanner->table = loads->table + shift;
    uintptr_t low = loads->low + shift, high = loads->high + shift;
    for (size_t at = 0; at < starts; at += stride) {
        uint64_t steps = at + stride + MACHINE_CODE_WINDOW <= size
                             ? machine_possible_uses(code + at, low, high)
                             : UINT64_MAX >> (64 - MACHINE_CODE_STRIDE);
        for (; steps; steps &= steps - 1) {
            size_t step = at + (size_t)__builtin_ctzll(steps) * MACHINE_CODE_STEP;
            if (step + MACHINE_CODE_WINDOW > size)
                break;
            bool calls = false;
            uintptr_t slot = machine_slot_use(scanner, code + step, size - step, &calls);
            if (slot >= low && slot <= high && (slot - low) % sizeof(void *) == 0)
                loads->uses[(slot - low) / sizeof(void *)] |= calls ? CALLED : LOADED;
        }
    }
}

/* A program that closes what it does not own may have reused the number meanwhile. */
bool address_loads_close_file(void)
{
    struct stat now = {0};
    bool ours = open_file.inode && SYSTEM_CALL(SYS_fstat, open_file.fd, &now) == 0 &&
                now.st_ino == open_file.inode;
    if (ours)
        SYSTEM_CALL(SYS_close, open_file.fd);
    open_file.inode = 0;
    return ours;
}

/* The first page has the headers and the build ID, by which a replaced file is told apart. */
static bool is_same_file(const struct library *library, long fd, unsigned char *buffer)
{
    return library->segments > (const ElfW(Phdr) *)library->start &&
           (uintptr_t)library->segments < library->start + FIRST_BYTES &&
           SYSTEM_CALL(SYS_pread64, fd, buffer, FIRST_BYTES) == FIRST_BYTES &&
           memcmp(buffer, (const void *)library->start, FIRST_BYTES) == 0;
}

/*
 * Closing a file drops the program's POSIX locks on it, and opening a FIFO can hang. So this keeps
 * off the program's file, which some lock, and off a name that may have come to mean another file.
 */
static bool is_safe_to_open(const struct library *library)
{
    struct stat file = {0};
    return !library->is_program && library->path && library->path[0] == '/' &&
           !starts_with(library->path, "/proc/") && !starts_with(library->path, "/dev/fd/") &&
           SYSTEM_CALL(SYS_newfstatat, AT_FDCWD, library->path, &file) == 0 &&
           S_ISREG(file.st_mode);
}

/* Code that is read in place becomes resident, which would add 200 MiB to PyTorch. */
static bool scan_file(struct address_loads *loads, const struct library *library,
                      const ElfW(Phdr) * segment)
{
    const size_t capacity = PIECE + MACHINE_CODE_WINDOW + MACHINE_CODE_STRIDE;
    if (!is_safe_to_open(library))
        return false;
    unsigned char *buffer = system_map(NULL, capacity);
    long fd = buffer ? SYSTEM_CALL(SYS_openat, AT_FDCWD, library->path, O_RDONLY | O_CLOEXEC) : -1;
    struct stat opened = {0};
    open_file.fd = fd;
    open_file.inode = SYSTEM_CALL(SYS_fstat, fd, &opened) == 0 ? opened.st_ino : 0;
    bool whole = open_file.inode && is_same_file(library, fd, buffer);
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
    bool ours = address_loads_close_file();
    system_unmap(buffer, capacity);
    return whole && ours;
}

static void scan_segment(struct address_loads *loads, const struct library *library,
                         const ElfW(Phdr) * segment)
{
    uintptr_t start = library->bias + segment->p_vaddr;
    /* A patch may have taken the place of a load. */
    bool may_be_patched = !library->is_new && registry_has_patches();
    if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X) ||
        ((segment->p_filesz > LARGE_CODE || may_be_patched) && scan_file(loads, library, segment)))
        return;
    loads->may_lack_some |= may_be_patched;
    if (library_code_is_readable((const void *)start, segment->p_filesz))
        scan_code(loads, &(struct machine_scanner){0}, (const unsigned char *)start, start,
                  segment->p_filesz, segment->p_filesz);
    else /* Code that cannot be read may load any slot. */
        memset(loads->uses, LOADED, index_of(loads, loads->high) + 1);
}

static bool scan(struct address_loads *loads, const struct library *library)
{
    struct slot slot;
    loads->table = (uintptr_t)dynamic_address(library, DT_PLTGOT);
    loads->low = UINTPTR_MAX;
    for (struct slot_cursor cursor = slots_of(library); slots_next(&cursor, &slot);) {
        uintptr_t address = (uintptr_t)slot.address;
        loads->low = address < loads->low ? address : loads->low;
        loads->high = address > loads->high ? address : loads->high;
    }
    if (loads->low > loads->high ||
        !(loads->uses = system_map(NULL, index_of(loads, loads->high) + 1)))
        return false;
    for (size_t i = 0; i < library->segment_count; i++)
        scan_segment(loads, library, &library->segments[i]);
    return true;
}

/* A slot with no use in sight is reached in a way that the scan does not know. */
bool address_loads_has(struct address_loads *loads, const struct library *library,
                       const struct slot *slot)
{
    return (!loads->uses && !scan(loads, library)) ||
           loads->uses[index_of(loads, (uintptr_t)slot->address)] != CALLED;
}

void address_loads_free(struct address_loads *loads)
{
    system_unmap(loads->uses, index_of(loads, loads->high) + 1);
}
