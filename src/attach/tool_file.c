#include "attach/tool_file.h"

#include "session/arch/arch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#define LARGEST_TOOL (2048 * MIB)

static size_t read_some(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    const struct tool_file *tool = (const struct tool_file *)space;
    for (size_t i = 0; i < tool->segment_count; i++) {
        const Elf64_Phdr *segment = &tool->segments[i];
        uint64_t offset = address - segment->p_vaddr;
        if (segment->p_type != PT_LOAD || offset >= segment->p_filesz)
            continue;
        ssize_t got = pread(tool->fd, buffer, MIN(length, segment->p_filesz - offset),
                            (off_t)(segment->p_offset + offset));
        return got < 0 ? 0 : (size_t)got;
    }
    return 0;
}

static perch_error *unusable(const struct tool_file *tool, const char *reason)
{
    return error_new(PERCH_ERROR_TOOL_LOAD, "the tool %s %s", tool->path, reason);
}

static perch_error *read_headers(struct tool_file *tool)
{
    static const char no_library[] = "is not a shared library; build it with `cc -shared -fPIC`";
    static const char damaged[] = "is truncated or damaged; build or copy it again";
    Elf64_Ehdr header;
    if (pread(tool->fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return unusable(tool, no_library);
    if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_machine != ARCH_MACHINE)
        return unusable(tool, "is for another architecture; build it for " ARCH_NAME);
    if (header.e_type != ET_DYN)
        return unusable(tool, no_library);
    tool->segment_count = MIN(header.e_phnum, COUNT_OF(tool->segments));
    size_t size = tool->segment_count * sizeof *tool->segments;
    if (pread(tool->fd, tool->segments, size, (off_t)header.e_phoff) != (ssize_t)size)
        return unusable(tool, damaged);
    uint64_t start = 0;
    for (size_t i = tool->segment_count; i-- > 0;) {
        const Elf64_Phdr *segment = &tool->segments[i];
        /* The loader would map the missing part all the same, and the target die of SIGBUS. */
        if (segment->p_offset > tool->size || segment->p_filesz > tool->size - segment->p_offset)
            return unusable(tool, damaged);
        if (segment->p_type == PT_LOAD)
            start = segment->p_vaddr;
    }
    if (!image_open(&tool->image, &tool->space, start))
        return unusable(tool, damaged);
    return tool->image.has_interpreter && !tool->image.soname ? unusable(tool, no_library) : NULL;
}

static uint64_t hash_contents(int fd)
{
    char chunk[16 * KIB];
    uint64_t hash = HASH_SEED;
    for (ssize_t got; (got = read(fd, chunk, sizeof chunk)) > 0;)
        hash = hash_bytes(hash, chunk, (size_t)got);
    return hash;
}

perch_error *tool_file_read(struct tool_file *tool, int fd, const char *path)
{
    *tool = (struct tool_file){.space = {read_some}, .fd = fd};
    snprintf(tool->path, sizeof tool->path, "%s", path);
    struct stat file;
    if (fstat(fd, &file) != 0)
        return error_system(errno, "cannot open the tool %s", path);
    if (!S_ISREG(file.st_mode))
        return unusable(tool, "is not a regular file; give the path of a shared library");
    tool->size = (size_t)file.st_size;
    if (tool->size > LARGEST_TOOL)
        return unusable(tool, "is larger than the limit of 2 GiB; strip it");
    return read_headers(tool);
}

perch_error *tool_file_open(struct tool_file *tool, const char *path)
{
    *tool = (struct tool_file){.space = {read_some}};
    tool->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (tool->fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return error_new(PERCH_ERROR_NOT_FOUND,
                         "the tool %s does not exist; give the path of a shared library", path);
    if (tool->fd < 0)
        return error_system(errno, "cannot open the tool %s", path);
    char absolute[PATH_MAX];
    perch_error *error = tool_file_read(tool, tool->fd, realpath(path, absolute) ? absolute : path);
    if (!error && !(tool->identity = image_build_hash(&tool->image)))
        tool->identity = hash_contents(tool->fd);
    return error;
}

void tool_file_close(struct tool_file *tool)
{
    close_variable(&tool->fd);
    tool->fd = -1;
}

bool tool_file_exports(const struct tool_file *tool, const char *name)
{
    struct symbol symbol;
    return image_find(&tool->image, name, NULL, &symbol);
}

bool tool_file_needs_its_folder(const struct tool_file *tool)
{
    char folders[PATH_MAX];
    return (image_dynamic_string(&tool->image, DT_RUNPATH, 0, folders, sizeof folders) ||
            image_dynamic_string(&tool->image, DT_RPATH, 0, folders, sizeof folders)) &&
           strstr(folders, "ORIGIN");
}

bool tool_file_is_visible(const struct tool_file *tool, const struct target *target)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%d/root%s", target->process.tid, tool->path);
    struct stat ours, theirs;
    return fstat(tool->fd, &ours) == 0 && stat(path, &theirs) == 0 &&
           ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino;
}

const struct module *tool_file_find_loaded(const struct tool_file *tool,
                                           const struct target *target)
{
    uint64_t size = tool->image.extent.end - tool->image.extent.start;
    for (size_t i = 1; i < target->modules.count; i++) {
        const struct image *image = &target->modules.items[i].image;
        if (image->extent.end - image->extent.start == size &&
            image_build_hash(image) == tool->identity)
            return &target->modules.items[i];
    }
    return NULL;
}

/*
 * LIBC_NONE is for a tool that suits both. perch's own tools are such: they name libc.so.6, which
 * musl takes to mean itself, and ask for no symbol version.
 */
static enum libc_kind libc_of(const struct tool_file *tool)
{
    char name[PATH_MAX];
    bool names_glibc = false;
    for (size_t i = 0; image_dynamic_string(&tool->image, DT_NEEDED, i, name, sizeof name); i++) {
        if (strcmp(name, "libc.so") == 0 || starts_with(name, "libc.musl-"))
            return LIBC_MUSL;
        names_glibc |= strcmp(name, "libc.so.6") == 0;
    }
    return names_glibc && tool->image.versions ? LIBC_GLIBC : LIBC_NONE;
}

static bool wants_executable_stack(const struct tool_file *tool)
{
    for (size_t i = 0; i < tool->segment_count; i++)
        if (tool->segments[i].p_type == PT_GNU_STACK)
            return tool->segments[i].p_flags & PF_X;
    return true;
}

perch_error *tool_file_check(const struct tool_file *tool, const struct target *target)
{
    enum libc_kind libc = libc_of(tool);
    if (libc == LIBC_GLIBC && target->libc_kind == LIBC_MUSL)
        return unusable(tool,
                        "is for the wrong libc: the target uses musl; build it with musl-gcc");
    if (libc == LIBC_MUSL && target->libc_kind == LIBC_GLIBC)
        return unusable(tool, "is for the wrong libc: it needs musl; build it against glibc");
    if (wants_executable_stack(tool))
        return unusable(tool,
                        "would make the target's stacks executable; link it with -z noexecstack");
    return NULL;
}

perch_error *tool_file_copy(const struct tool_file *tool, void *buffer)
{
    for (size_t done = 0; done < tool->size;) {
        ssize_t got = pread(tool->fd, (char *)buffer + done, tool->size - done, (off_t)done);
        if (got <= 0)
            return error_system(got ? errno : EIO, "cannot read the tool %s", tool->path);
        done += (size_t)got;
    }
    return NULL;
}
