#include "stacks/python/layouts.h"

#include "base/util.h"

enum {
    VERSIONS = NEWEST_PYTHON - OLDEST_PYTHON + 1,
    COLUMNS = VERSIONS + NEWEST_PYTHON - FIRST_FREE_THREADED + 1
};

/*
 * The same on x86-64 and aarch64. tests/python/print_layout.c.in prints a column from a version's
 * headers, and a test compares the two.
 */
/* clang-format off */
#define ROW(member, ...) {offsetof(struct python_layout, member), {__VA_ARGS__}}
static const struct {
    size_t member;
    uint16_t values[COLUMNS];
} rows[] = {
  /*                              3.8   3.9  3.10  3.11  3.12  3.13  3.14  3.15   13t   14t  15t */
  ROW(ascii_size,                  48,   48,   48,   48,   40,   40,   40,   40,   56,   56,   56),
  ROW(cframe_frame,                 0,    0,    0,    8,    0,    0,    0,    0,    0,    0,    0),
  ROW(code_bytecode,                0,    0,    0,  184,  192,  200,  208,  208,  216,  232,  232),
  ROW(code_copies,                  0,    0,    0,    0,    0,    0,    0,    0,    0,  224,  224),
  ROW(code_file,                  104,  104,  104,  112,  112,  112,  112,  112,  128,  128,  128),
  ROW(code_first_line,             40,   40,   40,   72,   68,   68,   68,   68,   84,   84,   84),
  ROW(code_first_traceable,         0,    0,    0,  168,  176,  184,  192,  192,  200,  208,  208),
  ROW(code_lines,                 120,  120,  120,  136,  136,  136,  136,  136,  152,  152,  152),
  ROW(code_name,                  112,  112,  112,  128,  128,  128,  128,  128,  144,  144,  144),
  ROW(compact_size,                72,   72,   72,   72,   56,   56,   56,   56,   72,   72,   72),
  ROW(debug_code_file,              0,    0,    0,    0,    0,  280,  320,  384,  280,  320,  384),
  ROW(debug_interpreter_modules,    0,    0,    0,    0,    0,   88,   96,   96,   88,   96,   96),
  ROW(debug_interpreter_next,       0,    0,    0,    0,    0,   64,   64,   64,   64,   64,   64),
  ROW(debug_thread_next,            0,    0,    0,    0,    0,  168,  192,  192,  168,  192,  192),
  ROW(frame_code,                  32,   32,   32,   32,    0,    0,    0,    0,    0,    0,    0),
  ROW(frame_copy,                   0,    0,    0,    0,    0,    0,    0,    0,    0,   72,   72),
  ROW(frame_owner,                  0,    0,    0,   69,   70,   70,   74,   74,   70,   78,   78),
  ROW(frame_position,             104,  104,   96,   56,   56,   56,   56,   56,   56,   56,   56),
  ROW(frame_previous,              24,   24,   24,   48,    8,    8,    8,    8,    8,    8,    8),
  ROW(generator_frame,              0,    0,    0,   32,   32,   32,   32,   32,   32,   32,   32),
  ROW(gil_condition,               32,   32,   32,   32,   32,   32,   32,   32,   40,   40,   40),
  ROW(gil_holder,                   8,    8,    8,    8,    8,    8,    8,    8,   16,   16,   16),
  ROW(gil_locked,                  16,   16,   16,   16,   16,   16,   16,   16,   24,   24,   24),
  ROW(interpreter_gil,              0,    0,    0,    0,  384,   16,   16,   16,   16,   16,   16),
  ROW(interpreter_modules,         56,  856,  856,  888,  944, 7656, 7688, 7592, 7664, 7712, 7592),
  ROW(interpreter_next,             0,    0,    0,    0,    0, 7264, 7272, 7264, 7264, 7272, 7264),
  ROW(interpreter_threads,          8,    8,    8,   16,   72, 7344, 7344, 7336, 7344, 7344, 7336),
  ROW(object_size,                 16,   16,   16,   16,   16,   16,   16,   16,   32,   32,   32),
  ROW(runtime_finalizing,          16,   16,   16,   24,   24,  608,  784,  912,  608,  784,  912),
  ROW(runtime_gil,               1152,  352,  352,  360,    0,    0,    0,    0,    0,    0,    0),
  ROW(runtime_interpreters,        32,   32,   32,   40,   40,  632,  808,  936,  632,  808,  936),
  ROW(thread_chunk,                 0,    0,    0,  296,  232,  232,  232,  256,  232,  232,  256),
  ROW(thread_exception,             0,    0,    0,  120,  104,  120,  120,  144,  120,  120,  144),
  ROW(thread_frame,                24,   24,   24,   56,   56,   72,   72,   72,   72,   72,   72),
  ROW(thread_id,                  176,  176,  176,  152,  136,  152,  152,  176,  152,  152,  176),
  ROW(thread_native_id,             0,    0,    0,  160,  144,  160,  160,  184,  160,  160,  184),
  ROW(thread_next,                  8,    8,    8,    8,    8,    8,    8,    8,    8,    8,    8),
  ROW(type_dict_offset,           288,  288,  288,  288,  288,  288,  288,  288,  304,  304,  304),
  ROW(type_shared_keys,             0,    0,    0,  872,  880,  880,  880,  888,  896,  896,  904),
};
/* clang-format on */

bool python_layout_of(unsigned minor, bool free_threaded, struct python_layout *layout)
{
    if (minor < (free_threaded ? FIRST_FREE_THREADED : OLDEST_PYTHON) || minor > NEWEST_PYTHON)
        return false;
    size_t column = free_threaded ? VERSIONS + minor - FIRST_FREE_THREADED : minor - OLDEST_PYTHON;
    *layout = (struct python_layout){.minor = (uint16_t)minor, .free_threaded = free_threaded};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        memcpy((char *)layout + rows[i].member, &rows[i].values[column], sizeof(uint16_t));
    return true;
}
