#include "collect/module_list.h"

#include "base/table.h"

bool module_list_parse(struct module_list *list, const void *record, size_t size)
{
    *list = (struct module_list){0};
    if (size < sizeof list->mark)
        return false;
    memcpy(&list->mark, record, sizeof list->mark);
    if (!list->mark.module_count)
        return true;
    size -= sizeof list->mark;
    list->bytes =
        memcpy(must_have(malloc(size + 1)), (const char *)record + sizeof list->mark, size);
    for (size_t at = 0; list->count < list->mark.module_count;) {
        struct listed_module *module = (void *)(list->bytes + at);
        if (size - at < sizeof *module || module->size < sizeof *module ||
            module->size > size - at || module->size % sizeof(uint64_t) ||
            module->build_id_size > LONGEST_BUILD_ID)
            return false;
        at += module->size;
        list->bytes[at - 1] = '\0';
        struct range extent = {MIN(module->start, module->end), module->end};
        *MUST_APPEND(list->items, list->count) = (struct listed_object){
            .object = {module->path, module->bias, extent, module->build_id, module->build_id_size},
            .permanent = module->permanent};
    }
    return true;
}

void module_list_free(struct module_list *list)
{
    free(list->items);
    free(list->bytes);
    *list = (struct module_list){0};
}

static uint64_t identity_of(const struct loaded_object *object)
{
    uint64_t hash = hash_bytes(HASH_SEED, object->path, strlen(object->path));
    hash = hash_bytes(hash, object->build_id, object->build_id_size);
    return table_key(table_key(hash, object->extent.start), object->extent.end);
}

size_t module_lists_compare(struct module_list *before, struct module_list *after)
{
    struct table earlier = {0};
    for (size_t i = 0; i < before->count; i++) {
        before->items[i].in_both = false;
        table_add(&earlier, identity_of(&before->items[i].object))->value = i;
    }
    size_t count = 0;
    for (size_t i = 0; i < after->count; i++) {
        const struct entry *entry = table_find(&earlier, identity_of(&after->items[i].object));
        after->items[i].in_both = entry != NULL;
        if (entry)
            before->items[entry->value].in_both = true;
        count += entry != NULL;
    }
    table_free(&earlier);
    return count;
}
