#include "recording/ownership.h"

#include <fnmatch.h>

/* Sources that came with a language or a package, also where they are inlined into a program. */
static const char *const foreign_sources[] = {
    "/usr/include/*",   "/usr/lib/*",        "/usr/lib64/*",       "/usr/local/go/*",
    "*/include/c++/*",  "*/lib/gcc/*",       "*/lib/clang/*",      "*/sysroot/usr/*",
    "*/sysdeps/*",      "*/csu/*",           "/rustc/*",           "library/*/src/*",
    "*/.cargo/*",       "*/pkg/mod/*",       "*/src/runtime/*.go", "*/src/runtime/*.s",
    "*/node_modules/*", "*/site-packages/*", "*/dist-packages/*",  "*/lib/python3*",
    "*/lib64/python3*", "<frozen *",
};

/* Where package managers put libraries. A program is the user's wherever it is installed. */
static const char *const foreign_folders[] = {
    "/lib*/*",           "/usr/lib*/*",       "/usr/local/lib*/*", "/usr/local/cuda*",
    "/opt/rocm*",        "/opt/intel/*",      "/opt/cray/*",       "/nix/store/*",
    "*/site-packages/*", "*/dist-packages/*", "*/node_modules/*",  "*/lib/python3*",
    "*conda*/lib/*",     "*mamba*/lib/*",     "*/envs/*/lib/*",
};

/* Runtimes, wherever they are. */
static const char *const foreign_libraries[] = {
    "libc.so*",   "libc-*",      "ld-*",         "libm.so*",     "libpthread*",  "libdl*",
    "libstdc++*", "libc++*",     "libgcc_s*",    "libgfortran*", "libgomp*",     "libomp*",
    "libiomp*",   "libmpi*",     "libopen-*",    "libpmix*",     "mca_*",        "libuc[pstm].*",
    "libfabric*", "lib[nr]ccl*", "libmkl*",      "libopenblas*", "libjemalloc*", "libtcmalloc*",
    "libpython*", "python",      "python[0-9]*", "libjvm*",      "libjli*",      "java",
    "node",       "libnode*",    "libperch*",    "linux-vdso*",  "[[]vdso]",
};

static bool matches_any(const char *text, const char *const *patterns, size_t count)
{
    for (size_t i = 0; *text && i < count; i++)
        if (fnmatch(patterns[i], text, 0) == 0)
            return true;
    return false;
}

/* The installation that holds an interpreter holds its libraries too. Returns its length, or 0. */
static size_t interpreter_prefix(const struct profile_function *function)
{
    const char *folder = strstr(function->path, "/bin/python");
    if (!folder)
        folder = strstr(function->path, "/lib/libpython");
    return folder ? (size_t)(folder - function->path) : 0;
}

static bool has_own_place(const struct profile_function *function)
{
    if (matches_any(function->source, foreign_sources, COUNT_OF(foreign_sources)))
        return false;
    if (function->language != LANGUAGE_NATIVE)
        return function->language != LANGUAGE_KERNEL;
    bool is_library = strstr(function->library, ".so");
    return !matches_any(function->library, foreign_libraries, COUNT_OF(foreign_libraries)) &&
           !(is_library && matches_any(function->path, foreign_folders, COUNT_OF(foreign_folders)));
}

/* A profile keeps equal texts once, so their addresses tell which functions share an answer. */
static bool is_own(const struct profile_function *function, struct table *answers)
{
    struct entry *answer = table_add(
        answers, table_key(table_key((uintptr_t)function->source, (uintptr_t)function->path),
                           table_key((uintptr_t)function->library, function->language)));
    if (!answer->extra++)
        answer->value = has_own_place(function);
    /* Names in brackets stand for code that has none. */
    return answer->value && *function->name != '[' && strcmp(function->name, "_start") != 0;
}

void ownership_decide(struct profile *profile)
{
    struct table answers = {0};
    const char *prefix = "";
    size_t length = 0;
    for (size_t i = 1; !length && i < profile->function_count; i++) {
        prefix = profile->functions[i].path;
        length = interpreter_prefix(&profile->functions[i]);
    }
    for (size_t i = 1; i < profile->function_count; i++) {
        struct profile_function *function = &profile->functions[i];
        bool installed = length && strncmp(function->path, prefix, length) == 0 &&
                         starts_with(function->path + length, "/lib/");
        function->own = !installed && is_own(function, &answers);
    }
    table_free(&answers);
}
