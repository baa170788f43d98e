/*
 * The walker, the line tables, the names of threads and the merge, on a made-up address space.
 * The seeds are the bytes that were read from real interpreters with a few threads.
 */
#include "fuzz/fuzz.h"
#include "stacks/python/interpreter.h"
#include "stacks/python/layouts.h"

struct header {
    uint8_t minor, free_threaded, is_whole, unused[5];
    uint64_t runtime, code_type, dict_type;
};

struct piece {
    uint64_t address;
    unsigned char bytes[32];
};

struct pieces {
    struct space space;
    const uint8_t *data;
    size_t count;
};

/* A page that has a piece is zeros otherwise, and the rest is unmapped. */
static size_t read_page(const struct space *space, uint64_t address, void *buffer, size_t length)
{
    const struct pieces *pieces = (const struct pieces *)space;
    size_t got = 0;
    memset(buffer, 0, length);
    for (size_t i = 0; i < pieces->count; i++) {
        struct piece piece;
        memcpy(&piece, pieces->data + i * sizeof piece, sizeof piece);
        if (piece.address - address <= length - sizeof piece.bytes) {
            memcpy((char *)buffer + (piece.address - address), piece.bytes, sizeof piece.bytes);
            got = length;
        }
    }
    return got;
}

static void merge(struct python *python, const void *frames, size_t size, bool is_whole)
{
    static struct native_stack stack;
    struct store *store = store_new();
    stack.count = 8;
    stack.end = is_whole ? UNWIND_WHOLE : UNWIND_OFF_COPY;
    for (uint64_t i = 0; i < stack.count; i++)
        stack.frames[i] = (struct native_frame){
            .location = store_unknown(store), .pc = i % 2, .sp = i << 44, .cfa = (i + 1) << 44};
    python_merge(python, store, frames, size, &stack);
    if (!stack.count || stack.count > MOST_FRAMES)
        abort();
    store_free(store);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct header header;
    struct python_layout layout;
    if (size < sizeof header)
        return 0;
    memcpy(&header, data, sizeof header);
    if (!python_layout_of(header.minor, header.free_threaded, &layout))
        return 0;
    struct pieces pieces = {
        {read_page}, data + sizeof header, (size - sizeof header) / sizeof(struct piece)};
    struct python *python = must_have(calloc(1, sizeof *python));
    python->process.memory_fd = -1;
    python->interpreter = (struct python_interpreter){
        .runtime = header.runtime, .code_type = header.code_type, .layout = layout};
    python->dict_type = header.dict_type;
    python->evaluator = (struct range){1, 2};
    python->tid_offset = layout.thread_native_id ? 0 : 720;
    remote_memory_init(&python->remote, &pieces.space, &python->interpreter);
    python_refresh(python);
    python_refresh_names(python);
    for (size_t i = 0; i < MIN(python->thread_count, 4); i++) {
        const struct python_stack *frames = python_read_stack(python, python->threads[i].inner_tid);
        if (frames && frames->size > PYTHON_STACK_BYTES)
            abort();
        merge(python, frames, frames ? frames->size : 0, header.is_whole);
    }
    merge(python, pieces.data, size - sizeof header, header.is_whole);
    python_close(python);
    return 0;
}
