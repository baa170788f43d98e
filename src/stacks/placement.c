#include "stacks/placement.h"

#include "process/modules.h"

#include <limits.h>
#include <stdio.h>

static bool overlaps(struct range a, struct range b)
{
    return a.start < b.end && b.start < a.end;
}

static bool is_code(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && segment->p_flags & PF_X;
}

/* Returns whether the bias is sure: the end of one segment may share a page with the next. */
static bool find_bias(const struct elf_file *file, const struct mapping *mapping, uint64_t *bias)
{
    struct range mapped = {mapping->offset,
                           mapping->offset + (mapping->range.end - mapping->range.start)};
    size_t candidates = 0;
    *bias = mapping->range.start - mapping->offset;
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        struct range held = {segment->p_offset, segment->p_offset + segment->p_filesz};
        if (!is_code(segment) || !overlaps(held, mapped))
            continue;
        uint64_t its = mapping->range.start - mapping->offset + held.start - segment->p_vaddr;
        candidates += !candidates || its != *bias;
        *bias = its;
        if (file->has_fixed_address && its == 0)
            return true;
    }
    return candidates <= 1;
}

/* Only the segments of code are claimed, since generated code may lie in the gaps between them. */
static void claim_code(struct regions *regions, struct elf_file *file, uint64_t bias,
                       struct range within)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t start = bias + segment->p_vaddr, end = start + segment->p_memsz;
        if (is_code(segment))
            regions_put(regions, (struct region){
                                     {MAX(start, within.start), MIN(end, within.end)}, file, bias});
    }
}

/* Returns whether the place is sure, without the loader's list. */
static bool place_by_offset(struct regions *regions, struct file_finder *finder,
                            const struct mapping *mapping)
{
    struct region region = {mapping->range, find_mapped_file(finder, mapping), 0};
    bool sure = region.file && find_bias(region.file, mapping, &region.bias);
    /* Any other file that gives no ELF is taken for a JIT compiler's. */
    if (!region.file && strstr(file_name(mapping->path), ".so"))
        region = (struct region){mapping->range, find_missing_file(finder, mapping->path),
                                 mapping->range.start - mapping->offset};
    regions_put(regions, region);
    return sure;
}

static struct elf_file *file_of_module(struct file_finder *finder, const struct maps *maps,
                                       const struct module *module)
{
    const struct image *image = &module->image;
    struct loaded_object object = {module->name, image->bias, image->extent, NULL, 0};
    const struct mapping *data = maps_find(maps, image->dynamic.start);
    bool has_file = data && data->inode;
    struct elf_file *file = has_file ? find_mapped_file(finder, data) : NULL;
    if (!file && !(has_file && data->deleted))
        file = find_loaded_file(finder, &object);
    if (file_fits_object(file, &object))
        return file;
    return copy_file_from_memory(finder, image->space, align_down(image->extent.start, page_size()),
                                 has_file ? data->path : module->name);
}

/* Gives each doubtful range that lies in the code of a listed object to that object. */
static void ask_loader(struct regions *regions, struct file_finder *finder,
                       const struct regions *doubtful)
{
    struct process process;
    if (!error_discard(process_open(&process, finder->pid)))
        return;
    struct maps maps;
    struct modules modules = {0};
    if (error_discard(maps_read(&maps, finder->pid)))
        error_discard(modules_read(&modules, &process.space, &maps, &process.auxiliary));
    for (size_t i = 0; i < modules.count; i++) {
        const struct image *image = &modules.items[i].image;
        struct elf_file *file = NULL;
        for (size_t at = regions_from(doubtful, image->extent.start);
             at < doubtful->count && overlaps(doubtful->items[at].range, image->extent); at++) {
            file = file ? file : file_of_module(finder, &maps, &modules.items[i]);
            if (file)
                claim_code(regions, file, image->bias, doubtful->items[at].range);
        }
    }
    /* The program needs no list, and has none if it is static. */
    struct elf_file *program = find_program_file(finder);
    for (size_t at = 0; program && at < doubtful->count; at++)
        claim_code(regions, program, process.auxiliary.entry - program->entry,
                   doubtful->items[at].range);
    modules_free(&modules);
    maps_free(&maps);
    process_close(&process);
}

bool place_everything(struct regions *regions, struct file_finder *finder)
{
    struct maps maps;
    struct regions doubtful = {0};
    if (!error_discard(maps_read(&maps, finder->pid)))
        return false;
    for (size_t i = 0; i < maps.count; i++) {
        const struct mapping *mapping = &maps.items[i];
        if (mapping->executable && strcmp(mapping->path, "[vsyscall]") != 0 &&
            !place_by_offset(regions, finder, mapping))
            regions_put(&doubtful, (struct region){.range = mapping->range});
    }
    if (doubtful.count)
        ask_loader(regions, finder, &doubtful);
    free(doubtful.items);
    maps_free(&maps);
    return true;
}

void place_mapping(struct regions *regions, struct file_finder *finder,
                   const struct mapping *mapping)
{
    char path[PATH_MAX];
    struct mapping plain = *mapping;
    snprintf(path, sizeof path, "%s", mapping->path);
    plain.path = path;
    if (ends_with(path, " (deleted)")) {
        path[strlen(path) - strlen(" (deleted)")] = '\0';
        plain.deleted = true;
    }
    /* A JIT compiler maps code very often. Only where a file's code lay can it be anything else. */
    const struct region *old = regions_find(regions, plain.range.start);
    bool more_generated = !regions_have_file_in(regions, plain.range) && (!plain.inode || old);
    if (place_by_offset(regions, finder, &plain) || more_generated)
        return;
    struct region region = {.range = plain.range};
    ask_loader(regions, finder, &(struct regions){&region, 1});
}

/* Without a build ID, only the name tells the object from a like one that has taken its place. */
static struct elf_file *file_among(const struct regions *regions,
                                   const struct loaded_object *object)
{
    for (size_t at = regions_from(regions, object->extent.start);
         at < regions->count && overlaps(regions->items[at].range, object->extent); at++) {
        struct elf_file *file = regions->items[at].file;
        if (regions->items[at].bias == object->bias && file_fits_object(file, object) &&
            (object->build_id_size || starts_with(file->name, file_name(object->path)) ||
             starts_with(file->path, "/memfd:")))
            return file;
    }
    return NULL;
}

void place_object(struct regions *regions, struct file_finder *finder,
                  const struct loaded_object *object)
{
    struct elf_file *file = file_among(regions, object);
    /* Two copies of a library have one build ID, and each its own name. */
    if (!file || (*object->path && !starts_with(file->name, file_name(object->path)))) {
        struct elf_file *named = find_loaded_file(finder, object);
        file = named ? named : file;
    }
    if (!file) {
        struct regions now = {0};
        place_everything(&now, finder);
        file = file_among(&now, object);
        free(now.items);
    }
    if (file)
        claim_code(regions, file, object->bias, object->extent);
    else
        regions_put(
            regions,
            (struct region){object->extent, find_missing_file(finder, object->path), object->bias});
}
