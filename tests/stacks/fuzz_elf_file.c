#include "fuzz/fuzz.h"
#include "stacks/elf_file.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_CLOSE int fd = memfd_create("input", MFD_CLOEXEC);
    struct elf_file *file = write(fd, data, size) > 0 ? elf_file_new(fd, "input", "") : NULL;
    if (!file)
        return 0;
    for (size_t i = 0; i < file->segment_count; i++) {
        size_t left;
        const unsigned char *at = elf_view_at(&file->naming, file->segments[i].p_vaddr + i, &left);
        if (at && (at < file->naming.bytes || at + left > file->naming.bytes + size))
            abort();
    }
    elf_view_release(&file->naming);
    if (!elf_view_is_intact(&file->naming))
        abort();
    elf_file_free(file);
    return 0;
}
