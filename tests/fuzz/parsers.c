/* Feeds the parsers that read from a target. An input's first byte picks one. */
#include "attach/channel.h"
#include "fuzz/fuzz.h"
#include "process/bpf.h"
#include "process/cfi.h"
#include "process/image_imports.h"
#include "process/modules.h"

#define BASE UINT64_C(0x10000)

/* The input as a process's memory, at BASE. */
struct input {
    struct space space;
    const uint8_t *bytes;
    size_t size;
};

static size_t read_input(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    const struct input *input = (const struct input *)space;
    if (address - BASE >= input->size)
        return 0;
    length = MIN(length, input->size - (address - BASE));
    memcpy(buffer, input->bytes + (address - BASE), length);
    return length;
}

static void fuzz_text(const struct input *input)
{
    struct maps maps;
    AUTO_FREE char *line = strndup((const char *)input->bytes, input->size);
    if (error_discard(maps_parse(&maps, strdup(line))))
        for (size_t i = 0; i < maps.count; i++)
            maps_find_file_start(&maps, maps.items[i].range.end - 1);
    maps_free(&maps);
}

static void fuzz_modules(const struct input *input)
{
    struct maps maps;
    struct modules modules;
    struct symbol symbol;
    char name[64];
    error_discard(maps_parse(&maps, strdup("10000-20000 r-xp 00000000 00:01 7 /program")));
    if (error_discard(modules_read(&modules, &input->space, &maps,
                                   &(struct auxiliary){.program_headers = BASE + 64}))) {
        error_discard(modules_resolve(&modules, "f@V", &symbol));
        error_discard(modules_resolve(&modules, "program:f", &symbol));
        for (size_t i = 0; i < modules.count; i++) {
            image_build_hash(&modules.items[i].image);
            image_dynamic_string(&modules.items[i].image, DT_NEEDED, 0, name, sizeof name);
            for (struct image_import import = {0};
                 image_next_import(&modules.items[i].image, &import);)
                image_satisfies(&modules.items[i].image, &import);
        }
    }
    modules_free(&modules);
    maps_free(&maps);
}

static void fuzz_unwind_table(const struct input *input)
{
    struct cfi_frame frame = {.registers[7] = BASE};
    struct cfi_function function;
    cfi_unwind(&input->space, BASE, BASE + 0x108, 7, &frame, &function);
}

static void fuzz_filter(const struct input *input)
{
    AUTO_FREE struct sock_filter *filter =
        memcpy(must_have(malloc(input->size + 1)), input->bytes, input->size);
    bpf_worst_action(filter, input->size / sizeof *filter,
                     &(struct bpf_call){.number = 9, .known = 5});
}

static void take_message(void *context, enum perch_log_level level, const char *text)
{
    (void)context;
    if (level > PERCH_LOG_DEBUG || strlen(text) >= MESSAGE_SIZE || strchr(text, '\033'))
        abort();
}

static void fuzz_channel(const struct input *input)
{
    AUTO_FREE struct control *control = must_have(calloc(1, sizeof *control));
    size_t head = MIN(input->size, sizeof control->head);
    memcpy(control, input->bytes, head);
    memcpy(control->messages, input->bytes + head,
           MIN(input->size - head, sizeof control->messages));
    channel_deliver_messages(&(struct channel){.control = control, .on_message = take_message});
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(const struct input *) = {
        fuzz_text, fuzz_modules, fuzz_unwind_table, fuzz_filter, fuzz_channel,
    };
    if (size && data[0] < COUNT_OF(parsers))
        parsers[data[0]](&(struct input){{read_input}, data + 1, size - 1});
    return 0;
}
