/* The names of threads, which the module threading keeps in ordinary objects. */
#include "stacks/python/interpreter.h"
#include "target/python/strings.h"

enum { MOST_ENTRIES = 1 << 15, LONGEST_NAME = 128 };

struct dict {
    uint64_t entries, count;
    unsigned entry_size; /* each ends with a key and a value */
    uint64_t values;     /* 0 unless they lie apart, because objects share the keys */
};

static struct dict open_keys(struct python_memory *memory, uint64_t keys, uint64_t values)
{
    unsigned minor = memory->interpreter->layout.minor;
    struct dict dict = {.entry_size = 24, .values = values && minor >= 13 ? values + 8 : values};
    if (minor <= 10) {
        uint64_t size = python_word(memory, keys, 8);
        dict.entries = keys + 40 + size * (size <= 0xff ? 1 : size <= 0xffff ? 2 : 4);
        dict.count = python_word(memory, keys, 32);
    } else {
        /* Three bytes: two logarithms of the index's size, and whether all keys are strings. */
        uint64_t shape = python_word(memory, keys, 8);
        dict.entries = keys + 32 + (UINT64_C(1) << (shape >> 8 & 63));
        dict.entry_size = shape >> 16 & 0xff ? 16 : 24;
        dict.count = python_word(memory, keys, 24);
    }
    dict.count = MIN(dict.count, MOST_ENTRIES);
    return dict;
}

static struct dict open_dict(struct python *python, uint64_t object)
{
    struct python_memory *memory = &python->remote.memory;
    int header = python->interpreter.layout.object_size;
    if (python_type_of(memory, object) != python->dict_type)
        return (struct dict){0};
    return open_keys(memory, python_word(memory, object, header + 16),
                     python_word(memory, object, header + 24));
}

static uint64_t key_at(struct python_memory *memory, const struct dict *dict, uint64_t index)
{
    return python_word(memory, dict->entries + (index + 1) * dict->entry_size, -16);
}

static uint64_t value_at(struct python_memory *memory, const struct dict *dict, uint64_t index)
{
    return dict->values ? python_word(memory, dict->values + 8 * index, 0)
                        : python_word(memory, dict->entries + (index + 1) * dict->entry_size, -8);
}

static uint64_t look_up(struct python_memory *memory, struct dict dict, const char *name)
{
    char text[LONGEST_NAME];
    for (uint64_t i = 0; i < dict.count; i++) {
        uint64_t key = key_at(memory, &dict, i);
        if (python_length_of(memory, key) == strlen(name) &&
            python_copy_string(memory, key, text, sizeof text) && strcmp(text, name) == 0)
            return value_at(memory, &dict, i);
    }
    return 0;
}

/* From 3.11 an object may have no dict, but only the values for its type's keys. */
static struct dict attributes_of(struct python *python, uint64_t object)
{
    enum { HAS_INLINE_VALUES = 1 << 2, HAS_MANAGED_DICT = 1 << 4 };
    struct python_memory *memory = &python->remote.memory;
    const struct python_layout *layout = &python->interpreter.layout;
    uint64_t type = python_type_of(memory, object), flags = python_type_flags(memory, type);
    if (layout->minor <= 10 || !(flags & HAS_MANAGED_DICT)) {
        int32_t offset = python_int(memory, type, layout->type_dict_offset);
        return open_dict(python, offset > 0 ? python_word(memory, object, offset) : 0);
    }
    uint64_t dict = python_word(memory, object, layout->free_threaded ? -8 : -24), values = 0;
    if (layout->minor == 11 && !dict)
        values = python_word(memory, object, -32);
    else if (layout->minor == 12 && dict & 1)
        values = dict + 1;
    else if (layout->minor >= 13 && !dict && flags & HAS_INLINE_VALUES)
        values = object + python_word(memory, type, layout->object_size + 16);
    return values ? open_keys(memory, python_word(memory, type, layout->type_shared_keys), values)
                  : open_dict(python, dict);
}

/* An int is a count of digits, then the digits, of 30 bits each. */
static uint64_t value_of_int(struct python_memory *memory, uint64_t object)
{
    const struct python_layout *layout = &memory->interpreter->layout;
    uint64_t count = python_length_of(memory, object) >> (layout->minor >= 12 ? 3 : 0), value = 0;
    for (int64_t i = (int64_t)MIN(count, 3); i-- > 0;)
        value = value << 30 | (uint32_t)python_int(memory, object, layout->object_size + 8 + 4 * i);
    return value;
}

/* The main interpreter is the last. Its modules are searched again only once there are more. */
static uint64_t find_active_threads(struct python *python)
{
    struct python_memory *memory = &python->remote.memory;
    const struct python_layout *layout = &python->interpreter.layout;
    uint64_t interpreter = python_first_interpreter(memory);
    for (int steps = 0;
         steps < PYTHON_MOST_THREADS && python_word(memory, interpreter, layout->interpreter_next);
         steps++)
        interpreter = python_word(memory, interpreter, layout->interpreter_next);
    struct dict modules =
        open_dict(python, python_word(memory, interpreter, layout->interpreter_modules));
    if (modules.count == python->modules_searched)
        return 0;
    uint64_t threading = look_up(memory, modules, "threading");
    python->modules_searched = threading ? 0 : modules.count;
    return look_up(memory, open_dict(python, python_word(memory, threading, layout->object_size)),
                   "_active");
}

static void set_name(struct python *python, pid_t inner_tid, const char *name)
{
    struct entry *entry = table_add(&python->names, (uint64_t)inner_tid);
    free((char *)entry->value);
    entry->value = (uint64_t)must_have(strdup(name));
}

void python_forget_names(struct python *python)
{
    for (size_t i = 0; i < python->names.capacity; i++)
        if (python->names.entries[i].key)
            free((char *)python->names.entries[i].value);
    table_free(&python->names);
    python->names = (struct table){0};
}

void python_refresh_names(struct python *python)
{
    if (!python)
        return;
    struct python_memory *memory = python_fresh_memory(python);
    if (!open_dict(python, python->active_threads).count)
        python->active_threads = find_active_threads(python);
    struct dict active = open_dict(python, python->active_threads);
    struct table objects = {0};
    for (uint64_t i = 0; i < active.count; i++) {
        uint64_t pthread = value_of_int(memory, key_at(memory, &active, i));
        if (pthread)
            table_add(&objects, pthread)->value = value_at(memory, &active, i);
    }
    python_list_threads(python);
    python_forget_names(python);
    for (size_t i = 0; i < python->thread_count; i++) {
        const struct python_thread *thread = &python->threads[i];
        struct entry *object = thread->inner_tid ? table_find(&objects, thread->pthread) : NULL;
        uint64_t string =
            object ? look_up(memory, attributes_of(python, object->value), "_name") : 0;
        char name[LONGEST_NAME];
        /* For a thread that Python did not start, its own name says more than a made-up one. */
        if (python_copy_string(memory, string, name, sizeof name) > 1 &&
            !starts_with(name, "Dummy-"))
            set_name(python, thread->inner_tid, name);
    }
    table_free(&objects);
}

const char *python_thread_name(const struct python *python, pid_t inner_tid)
{
    const struct entry *entry =
        python && inner_tid ? table_find(&python->names, (uint64_t)inner_tid) : NULL;
    return entry ? (const char *)entry->value : NULL;
}
