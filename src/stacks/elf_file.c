#include "stacks/elf_file.h"

#include "base/table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/uio.h>

/* The headers and the build ID lie within these first bytes. */
enum { HEAD_SIZE = 1024, LONGEST_BUILD_ID = 64 };

int open_regular_file(const char *path, struct stat *status)
{
    AUTO_CLOSE int handle = open(path, O_PATH | O_CLOEXEC);
    if (handle < 0 || fstat(handle, status) != 0 || !S_ISREG(status->st_mode))
        return -1;
    char again[64];
    snprintf(again, sizeof again, "/proc/thread-self/fd/%d", handle);
    return open(again, O_RDONLY | O_CLOEXEC);
}

const Elf64_Phdr *elf_file_segment(const struct elf_file *file, uint32_t type, uint64_t address)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == type &&
            (type != PT_LOAD || address - segment->p_vaddr < segment->p_filesz))
            return segment;
    }
    return NULL;
}

const unsigned char *elf_view_at(const struct elf_view *view, uint64_t address, size_t *size)
{
    const Elf64_Phdr *segment = elf_file_segment(view->file, PT_LOAD, address);
    uint64_t into = segment ? address - segment->p_vaddr : 0;
    *size = 0;
    if (!segment || segment->p_offset + into >= view->file->size)
        return NULL;
    *size = MIN(segment->p_filesz - into, view->file->size - (segment->p_offset + into));
    return view->bytes + (segment->p_offset + into);
}

static size_t read_view(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    size_t size;
    const unsigned char *bytes = elf_view_at((const struct elf_view *)space, address, &size);
    if (bytes)
        memcpy(buffer, bytes, MIN(length, size));
    return MIN(length, size);
}

static void write_hex(char *text, const unsigned char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes[i]);
}

bool elf_file_has_build_id(const struct elf_file *file, const unsigned char *id, size_t size)
{
    char text[sizeof file->build_id] = "";
    write_hex(text, id, MIN(size, (size_t)LONGEST_BUILD_ID));
    return starts_with(file->build_id, text);
}

static void read_build_id(struct elf_file *file, int fd, const Elf64_Phdr *segment)
{
    unsigned char notes[KIB];
    ssize_t size = pread(fd, notes, MIN(sizeof notes, segment->p_filesz), (off_t)segment->p_offset);
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    Elf64_Nhdr note;
    for (uint64_t at = 0; size > 0 && at + sizeof note <= (size_t)size;) {
        memcpy(&note, notes + at, sizeof note);
        uint64_t name = at + sizeof note, content = align_up(name + note.n_namesz, alignment);
        if (content + note.n_descsz <= (size_t)size && note.n_type == NT_GNU_BUILD_ID &&
            note.n_namesz == sizeof "GNU" && memcmp(notes + name, "GNU", sizeof "GNU") == 0)
            write_hex(file->build_id, notes + content, MIN(note.n_descsz, LONGEST_BUILD_ID + 0U));
        at = align_up(content + note.n_descsz, alignment);
    }
}

static bool read_headers(struct elf_file *file, int fd)
{
    unsigned char head[HEAD_SIZE] = {0};
    Elf64_Ehdr header;
    if (pread(fd, head, sizeof head, 0) < (ssize_t)sizeof header)
        return false;
    memcpy(&header, head, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
        return false;
    size_t size = header.e_phnum * sizeof *file->segments;
    file->segments = must_have(malloc(size + 1));
    if (pread(fd, file->segments, size, (off_t)header.e_phoff) != (ssize_t)size)
        return false;
    file->segment_count = header.e_phnum;
    file->head_hash = hash_bytes(HASH_SEED, head, MIN(sizeof head, file->size));
    file->entry = header.e_entry;
    file->has_fixed_address = header.e_type == ET_EXEC;
    file->extent.start = UINT64_MAX;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_NOTE)
            read_build_id(file, fd, segment);
        if (segment->p_type == PT_LOAD)
            file->extent =
                (struct range){MIN(file->extent.start, segment->p_vaddr),
                               MAX(file->extent.end, segment->p_vaddr + segment->p_memsz)};
    }
    return file->extent.start < file->extent.end;
}

/* It is writable because libelf changes the header of a section that it decompresses. */
static bool map_view(struct elf_view *view, int fd)
{
    void *bytes =
        mmap(NULL, view->file->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0);
    view->bytes = bytes == MAP_FAILED ? NULL : bytes;
    return view->bytes;
}

struct elf_file *elf_file_new_missing(const char *path)
{
    struct elf_file *file = must_have(calloc(1, sizeof *file));
    file->path = must_have(strdup(path));
    file->name = file_name(file->path);
    if (starts_with(file->name, "memfd:"))
        file->name += strlen("memfd:");
    file->root = "";
    file->is_own_tool =
        starts_with(file->name, "libperch-heap.") || starts_with(file->name, "libperch-trace.");
    file->unwinding = file->naming = (struct elf_view){{read_view}, file, NULL};
    return file;
}

struct elf_file *elf_file_new(int fd, const char *path, const char *root)
{
    struct elf_file *file = elf_file_new_missing(path);
    file->root = root;
    if (fstat(fd, &file->status) == 0)
        file->size = (size_t)file->status.st_size;
    if (read_headers(file, fd) && map_view(&file->unwinding, fd) && map_view(&file->naming, fd))
        return file;
    elf_file_free(file);
    return NULL;
}

void elf_file_free(struct elf_file *file)
{
    if (file->unwinding.bytes)
        munmap(file->unwinding.bytes, file->size);
    if (file->naming.bytes)
        munmap(file->naming.bytes, file->size);
    free(file->segments);
    free(file->path);
    free(file);
}

bool elf_view_is_intact(const struct elf_view *view)
{
    if (!view->bytes)
        return false;
    /* The kernel reads the last byte for us, and gives an error where we would get a signal. */
    char last;
    struct iovec to = {&last, 1}, from = {view->bytes + view->file->size - 1, 1};
    if (process_vm_readv(getpid(), &to, 1, &from, 1, 0) < 0 && errno == EFAULT)
        return false;
    size_t head = MIN((size_t)HEAD_SIZE, view->file->size);
    return hash_bytes(HASH_SEED, view->bytes, head) == view->file->head_hash;
}

Elf *elf_view_open(const struct elf_view *view)
{
    if (!view->bytes || elf_version(EV_CURRENT) == EV_NONE)
        return NULL;
    return elf_memory((char *)view->bytes, view->file->size);
}

/* The pages of the section headers are spared, since they may hold libelf's changes. */
void elf_view_release(const struct elf_view *view)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)(const void *)view->bytes;
    size_t size = view->file->size;
    size_t start = header->e_shoff && header->e_shoff < size ? header->e_shoff : size;
    size_t end = align_up(start + header->e_shnum * sizeof(Elf64_Shdr), page_size());
    madvise(view->bytes, align_down(start, page_size()), MADV_DONTNEED);
    if (header->e_shnum && end < size)
        madvise(view->bytes + end, size - end, MADV_DONTNEED);
}

Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header)
{
    size_t names;
    if (!elf || elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        const char *its_name =
            gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
        if (its_name && strcmp(its_name, name) == 0 && header->sh_type != SHT_NOBITS)
            return section;
    }
    return NULL;
}
