/* Finds a process's interpreter, and makes sure of its layout. */
#include "process/cfi.h"
#include "stacks/python/interpreter.h"
#include "stacks/python/layouts.h"
#include "stacks/python/symbols.h"

#include <stdio.h>

enum { FINAL_RELEASE = 0xf, LARGEST_EVALUATOR = 1 * MIB, DATA_REACH = 8 * MIB };

/* Where the struct that a pthread_t points to has the thread's id. */
#ifdef __x86_64__
enum { TID_IN_GLIBC = 720, TID_IN_MUSL = 48 };
#else
enum { TID_IN_GLIBC = 208, TID_IN_MUSL = 32 };
#endif

static bool has(const struct python_symbols *symbols, const char *name)
{
    return python_symbol(symbols, name).start;
}

/* As in PY_VERSION_HEX. Before 3.11 there is no such variable, but each release added functions. */
static uint32_t find_version(struct python_memory *memory, const struct python_symbols *symbols)
{
    if (has(symbols, "Py_Version"))
        return (uint32_t)python_word(memory, python_symbol(symbols, "Py_Version").start, 0);
    unsigned minor = has(symbols, "PyFrame_GetLasti")            ? 0
                     : has(symbols, "PyModule_AddObjectRef")     ? 10
                     : has(symbols, "PyModule_AddType")          ? 9
                     : has(symbols, "PyConfig_InitPythonConfig") ? 8
                                                                 : 0;
    return minor ? 3 << 24 | minor << 16 | FINAL_RELEASE << 4 : 0;
}

static bool take_offset(struct python_memory *memory, int64_t place, uint16_t *offset)
{
    uint64_t value = python_word(memory, memory->interpreter->runtime, place);
    *offset = (uint16_t)value;
    return value <= UINT16_MAX;
}

/*
 * From 3.13 the runtime starts with a table of offsets. Those in its large structs move between
 * patch releases, and are taken from there. The others must be the ones that perch knows.
 */
static bool take_debug_offsets(struct python_memory *memory, struct python_layout *layout)
{
    enum { FINALIZING = 32, INTERPRETERS = 40 };
    uint64_t runtime = memory->interpreter->runtime, cookie = python_word(memory, runtime, 0);
    return memcmp(&cookie, "xdebugpy", sizeof cookie) == 0 &&
           python_word(memory, runtime, layout->debug_thread_next) == layout->thread_next &&
           python_word(memory, runtime, layout->debug_thread_next + 16) == layout->thread_frame &&
           python_word(memory, runtime, layout->debug_code_file) == layout->code_file &&
           take_offset(memory, FINALIZING, &layout->runtime_finalizing) &&
           take_offset(memory, INTERPRETERS, &layout->runtime_interpreters) &&
           take_offset(memory, layout->debug_interpreter_next, &layout->interpreter_next) &&
           take_offset(memory, layout->debug_interpreter_next + 8, &layout->interpreter_threads) &&
           take_offset(memory, layout->debug_interpreter_modules, &layout->interpreter_modules);
}

/* A build with Py_TRACE_REFS has longer headers, for one. */
static bool has_usual_objects(struct python_memory *memory)
{
    const struct python_interpreter *known = memory->interpreter;
    uint64_t name = python_word(memory, known->code_type, known->layout.object_size + 8);
    const unsigned char *text = memory->view(memory, name, sizeof "code");
    return text && memcmp(text, "code", sizeof "code") == 0;
}

static bool find_layout(struct python *python, uint32_t version)
{
    enum { FREE_THREADED_FLAG = 16 };
    struct python_memory *memory = &python->remote.memory;
    struct python_layout *layout = &python->interpreter.layout;
    unsigned minor = version >> 16 & 0xff;
    bool has_table = minor >= FIRST_FREE_THREADED;
    bool free_threaded =
        has_table && python_word(memory, python->interpreter.runtime, FREE_THREADED_FLAG);
    return version >> 24 == 3 && (version >> 4 & 0xf) == FINAL_RELEASE &&
           python->interpreter.runtime && python_layout_of(minor, free_threaded, layout) &&
           (!has_table || take_debug_offsets(memory, layout)) && has_usual_objects(memory);
}

/*
 * GCC moves a function's rare paths far away, and stripping leaves them without a name. They are
 * the function that most of the evaluator's long jumps lead to. Only x86-64 builds are split so.
 */
static struct range find_cold_evaluator(const struct python *python, const struct image *image)
{
    enum { JUMP = 0xe9, ESCAPE = 0x0f, BRANCH = 0x80, LEAST_LEAD = 4 };
    size_t size = MIN(python->evaluator.end - python->evaluator.start, LARGEST_EVALUATOR), lead = 0;
    AUTO_FREE unsigned char *code = must_have(malloc(size + 1));
    struct range best = {0};
    size = image->space->read_some(image->space, python->evaluator.start, code, size);
    for (size_t at = 2; at + sizeof(int32_t) <= size; at++) {
        uint64_t target = python->evaluator.start + at + 4 + (uint64_t)python_int_in(code + at);
        if ((code[at - 1] != JUMP && (code[at - 2] != ESCAPE || (code[at - 1] & 0xf0) != BRANCH)) ||
            !range_has(image->code, target) || range_has(python->evaluator, target))
            continue;
        if (!lead)
            best = cfi_function_at(image->space, image->unwind_index, target);
        lead = range_has(best, target) ? lead + 1 : lead ? lead - 1 : 0;
    }
    return lead >= LEAST_LEAD ? best : (struct range){0};
}

/* From 3.12 the allocators are part of the runtime; before, they are variables near the types. */
static struct range find_data(const struct python *python, const struct python_symbols *symbols,
                              const struct maps *maps)
{
    if (python->interpreter.layout.minor >= 12)
        return python_symbol(symbols, "_PyRuntime");
    struct range data = {0}, extent = symbols->home->image.extent;
    uint64_t types = python->interpreter.code_type;
    for (const struct mapping *mapping = maps->items; mapping < maps->items + maps->count;
         mapping++)
        if (mapping->writable && range_has(extent, mapping->range.start) &&
            (!data.end || data.end == mapping->range.start))
            data = (struct range){data.end ? data.start : mapping->range.start,
                                  MIN(mapping->range.end, extent.end)};
    if (range_has(data, types))
        data = (struct range){types - MIN(types - data.start, DATA_REACH),
                              MIN(data.end, types + DATA_REACH)};
    return data;
}

/* glibc tells debuggers where it is. A state has the id from 3.11, but early on not after a fork.
 */
static int32_t find_tid_offset(struct python *python, const struct modules *modules)
{
    struct symbol symbol;
    if (modules_find(modules, "_thread_db_pthread_tid", &symbol))
        return python_int(&python->remote.memory, symbol.address, 8);
    if (python->interpreter.layout.thread_native_id)
        return 0;
    if (modules->is_static || modules_glibc(modules))
        return TID_IN_GLIBC;
    return TID_IN_MUSL;
}

static char *describe_unknown(const struct python_symbols *symbols, uint32_t version)
{
    char what[96], *note;
    if (version)
        snprintf(what, sizeof what, "this %s of Python %u.%u",
                 (version >> 4 & 0xf) == FINAL_RELEASE ? "build" : "pre-release", version >> 24,
                 version >> 16 & 0xff);
    else
        snprintf(what, sizeof what, "this Python%s",
                 symbols->home ? "" : ", or finds none of its symbols");
    int size = asprintf(&note,
                        "stacks have no Python frames: perch does not know %s; it knows the "
                        "releases of CPython 3.%d to 3.%d",
                        what, OLDEST_PYTHON, NEWEST_PYTHON);
    return must_have(size < 0 ? NULL : note);
}

bool python_discover(struct python *python, const struct maps *maps, const struct modules *modules,
                     char **note)
{
    struct python_interpreter *interpreter = &python->interpreter;
    struct python_symbols symbols;
    python_symbols_open(&symbols, python->process.tid, modules);
    uint32_t version = symbols.home ? find_version(&python->remote.memory, &symbols) : 0;
    if (version) {
        interpreter->runtime = python_symbol(&symbols, "_PyRuntime").start;
        interpreter->code_type = python_symbol(&symbols, "PyCode_Type").start;
    }
    bool known = version && find_layout(python, version);
    if (known) {
        struct range data = find_data(python, &symbols, maps);
        interpreter->data_start = data.start;
        interpreter->data_end = data.end;
        interpreter->code_start = symbols.home->image.code.start;
        interpreter->code_end = symbols.home->image.code.end;
        python->dict_type = python_symbol(&symbols, "PyDict_Type").start;
        python->evaluator = python_symbol(&symbols, PYTHON_EVALUATOR);
        python->tid_offset = find_tid_offset(python, modules);
        if (interpreter->layout.minor <= 12)
            python->cold_evaluator = find_cold_evaluator(python, &symbols.home->image);
    } else if (symbols.has_some_python) {
        *note = describe_unknown(&symbols, version);
    }
    python_symbols_close(&symbols);
    return known;
}
