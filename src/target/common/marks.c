#include "target/common/marks.h"

#include "target/common/sampling.h"

#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

static __typeof__(&dl_iterate_phdr) libc_iterate;
static uintptr_t loader_start;

static struct {
    bool exists;
    uint64_t loads, unloads, position, time;
} last;

struct listing {
    unsigned char *bytes; /* NULL while it is only being measured */
    size_t used, room;
    uint32_t count;
    bool past_loader;
};

static size_t round_up(size_t size, size_t step)
{
    return (size + step - 1) / step * step;
}

/* Editing tools leave note segments behind that are no longer mapped. */
static bool is_readable(const struct dl_phdr_info *info, const ElfW(Phdr) * notes)
{
    for (const ElfW(Phdr) *load = info->dlpi_phdr; load < info->dlpi_phdr + info->dlpi_phnum;
         load++)
        if (load->p_type == PT_LOAD && load->p_flags & PF_R && notes->p_vaddr >= load->p_vaddr &&
            notes->p_filesz <= load->p_filesz &&
            notes->p_vaddr - load->p_vaddr <= load->p_filesz - notes->p_filesz)
            return true;
    return false;
}

static void copy_build_id(struct listed_module *module, const unsigned char *notes, size_t size,
                          size_t step)
{
    ElfW(Nhdr) note;
    for (size_t at = 0; at + sizeof note <= size;) {
        memcpy(&note, notes + at, sizeof note);
        size_t name = at + sizeof note, body = round_up(name + note.n_namesz, step);
        if (body + note.n_descsz > size)
            return;
        if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" &&
            memcmp(notes + name, "GNU", sizeof "GNU") == 0 && note.n_descsz <= LONGEST_BUILD_ID) {
            memcpy(module->build_id, notes + body, note.n_descsz);
            module->build_id_size = (uint8_t)note.n_descsz;
        }
        at = round_up(body + note.n_descsz, step);
    }
}

static void describe(struct listed_module *module, const struct dl_phdr_info *info)
{
    module->bias = info->dlpi_addr;
    module->start = UINT64_MAX;
    for (size_t i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + segment->p_vaddr, end = start + segment->p_memsz;
        if (segment->p_type == PT_LOAD && start < module->start)
            module->start = start;
        if (segment->p_type == PT_LOAD && end > module->end)
            module->end = end;
        if (segment->p_type == PT_NOTE && is_readable(info, segment))
            copy_build_id(module, (const unsigned char *)start, segment->p_filesz,
                          segment->p_align == 8 ? 8 : 4);
    }
}

static int list_module(struct dl_phdr_info *info, size_t info_size, void *context)
{
    (void)info_size;
    struct listing *listing = context;
    const char *path = info->dlpi_name ? info->dlpi_name : "";
    size_t length = strlen(path);
    size_t size = round_up(offsetof(struct listed_module, path) + length + 1, sizeof(uint64_t));
    if (listing->bytes && listing->used + size > listing->room)
        return 1;
    if (listing->bytes) {
        struct listed_module *module = (void *)(listing->bytes + listing->used);
        describe(module, info);
        module->size = (uint32_t)size;
        /* The loader lists itself among the program's first libraries. */
        module->permanent = !listing->count || (loader_start && !listing->past_loader);
        listing->past_loader |= info->dlpi_addr == loader_start;
        memcpy(module->path, path, length);
    }
    listing->used += size;
    listing->count++;
    return 0;
}

/*
 * glibc lets no module come or go during this callback, so the mark's place among the records is
 * exact. musl takes no lock, but never unloads.
 */
static int add_mark(struct dl_phdr_info *first, size_t info_size, void *context)
{
    (void)info_size, (void)context;
    uint32_t opens = sampling_opens ? *sampling_opens : 0;
    uint64_t now = system_unix_time();
    bool changed =
        !last.exists || first->dlpi_adds != last.loads || first->dlpi_subs != last.unloads;
    if (!changed && sampling_position() == last.position) {
        last.time = now;
        return 1;
    }
    struct listing listing = {0};
    if (changed)
        libc_iterate(list_module, &listing);
    size_t size = sizeof(struct mark) + listing.used;
    uint64_t position = sampling_position() + round_up(size, RECORD_ALIGNMENT);
    struct mark *mark = (struct mark *)sampling_try_reserve(RECORD_MARK, size);
    if (!mark)
        return 1;
    listing = (struct listing){.bytes = (unsigned char *)(mark + 1), .room = listing.used};
    if (changed)
        libc_iterate(list_module, &listing);
    mark->since = last.time;
    mark->until = now;
    mark->loads = last.loads = first->dlpi_adds;
    mark->unloads = last.unloads = first->dlpi_subs;
    mark->opens_at = (uintptr_t)sampling_opens;
    mark->opens = opens;
    mark->module_count = listing.count;
    sampling_commit(&mark->record, size);
    last.exists = true;
    last.position = position;
    last.time = now;
    return 1;
}

void marks_add(void)
{
    tool_host->hold_forks();
    libc_iterate(add_mark, NULL);
    tool_host->allow_forks();
    sampling_touch_ahead();
}

void marks_open(void)
{
    libc_iterate = LIBC(dl_iterate_phdr);
    loader_start = LIBC(getauxval)(AT_BASE);
    last.exists = false;
    last.time = system_unix_time();
    marks_add();
}
