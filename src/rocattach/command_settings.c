#include "rocattach/command.h"

#include "base/text.h"
#include "process/maps.h"

#include <errno.h>
#include <getopt.h>
#include <glob.h>
#include <stdarg.h>
#include <strings.h>

#define TOOL_NAME "rocprofiler-sdk/librocprofiler-sdk-tool.so"

static const char usage[] =
    "usage: rocprof-attach -p PID [-t LIST] [-d MSEC] [--attach-children BOOL]\n"
    "                      [--attach-library PATH]\n\n"
    "Attaches a tool to a running process. A flag overrides its variable.\n\n"
    "  -p, --pid, --attach PID          the process (ROCPROF_ATTACH_PID)\n"
    "  -t, --attach-tool-library LIST   tools, separated by colons (ROCPROF_ATTACH_TOOL_LIBRARY);\n"
    "                                   by default the tool of the target's own ROCm\n"
    "  -d, --attach-duration-msec MSEC  how long (ROCPROF_ATTACH_DURATION); by default until "
    "Enter\n"
    "  --attach-children BOOL           its descendants too (ROCPROF_ATTACH_CHILDREN); default "
    "true\n"
    "  --attach-library PATH            the attach library (ROCPROF_ATTACH_LIBRARY)\n"
    "  -h, --help                       show this help\n";

void quit(int status, const char *format, ...)
{
    char text[2 * PATH_MAX];
    va_list values;
    va_start(values, format);
    vsnprintf(text, sizeof text, format, values);
    va_end(values);
    fprintf(stderr, "rocprof-attach: ERROR: %s\n", text_clean(text));
    exit(status);
}

static long parse_integer(const char *text, const char *what, long least, long most)
{
    char *end;
    errno = 0;
    long value = strtol(text, &end, 10);
    if (errno || end == text || *end || value < least || value > most)
        quit(2, "the %s must be a whole number from %ld to %ld, not '%s'", what, least, most, text);
    return value;
}

static bool is_true(const char *text, int (*compare)(const char *, const char *))
{
    return compare(text, "0") != 0 && compare(text, "false") != 0 && compare(text, "no") != 0 &&
           compare(text, "off") != 0;
}

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The plain name sorts first, then the SONAME, then the fully versioned file. */
static bool find_tool_beside(struct settings *settings, const char *library)
{
    char pattern[PATH_MAX];
    int root = snprintf(pattern, sizeof pattern, "/proc/%d/root", settings->pid);
    snprintf(pattern + root, sizeof pattern - (size_t)root, "%.*s" TOOL_NAME "*",
             (int)(file_name(library) - library), library);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return false;
    snprintf(settings->chosen_tool, sizeof settings->chosen_tool, "%s", found.gl_pathv[0] + root);
    globfree(&found);
    return true;
}

/* The tool must come from the same ROCm release as the libraries that the target has loaded. */
static const char *choose_tool(struct settings *settings, const char *fallback)
{
    static const char *const landmarks[] = {"librocprofiler-sdk-attach.so", "librocprofiler-sdk.so",
                                            "librocprofiler-register.so"};
    struct maps maps;
    bool found = false;
    error_discard(maps_read(&maps, settings->pid));
    for (size_t mark = 0; !found && mark < COUNT_OF(landmarks); mark++)
        for (size_t i = 0; !found && i < maps.count; i++)
            found = starts_with(file_name(maps.items[i].path), landmarks[mark]) &&
                    find_tool_beside(settings, maps.items[i].path);
    maps_free(&maps);
    return found ? settings->chosen_tool : fallback ? fallback : file_name(TOOL_NAME);
}

static const char *find_own_library(struct settings *settings)
{
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        quit(1, "cannot read /proc/self/exe: %s", strerror(errno));
    for (int level = 0; level < 2 && strchr(program, '/'); level++)
        *strrchr(program, '/') = '\0';
    snprintf(settings->own_library, sizeof settings->own_library,
             "%.4000s/lib/librocprofiler-sdk-rocattach.so.1", program);
    return settings->own_library;
}

struct words {
    const char *pid, *duration, *fallback;
};

static void read_flags(struct settings *settings, struct words *words, int argc, char **argv)
{
    enum { CHILDREN = 256, LIBRARY, FALLBACK };
    static const struct option flags[] = {
        {"pid", required_argument, NULL, 'p'},
        {"attach", required_argument, NULL, 'p'},
        {"attach-tool-library", required_argument, NULL, 't'},
        {"attach-duration-msec", required_argument, NULL, 'd'},
        {"attach-children", required_argument, NULL, CHILDREN},
        {"attach-library", required_argument, NULL, LIBRARY},
        {"fallback-tool-library", required_argument, NULL, FALLBACK},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int flag; (flag = getopt_long(argc, argv, "p:t:d:h", flags, NULL)) != -1;) {
        if (flag == 'h' || flag == '?') {
            fputs(usage, flag == 'h' ? stdout : stderr);
            exit(flag == 'h' ? 0 : 2);
        }
        if (flag == CHILDREN)
            settings->children = is_true(optarg, strcasecmp);
        else
            *(flag == 'p'        ? &words->pid
              : flag == 'd'      ? &words->duration
              : flag == 't'      ? &settings->tool
              : flag == FALLBACK ? &words->fallback
                                 : &settings->library) = optarg;
    }
    if (optind < argc)
        quit(2, "unexpected argument '%s'; see --help", argv[optind]);
}

void settings_read(struct settings *settings, int argc, char **argv)
{
    const char *children = variable("ROCPROF_ATTACH_CHILDREN");
    struct words words = {variable("ROCPROF_ATTACH_PID"), variable("ROCPROF_ATTACH_DURATION"),
                          NULL};
    *settings = (struct settings){.children = !children || is_true(children, strcmp),
                                  .library = variable("ROCPROF_ATTACH_LIBRARY"),
                                  .tool = variable("ROCPROF_ATTACH_TOOL_LIBRARY")};
    read_flags(settings, &words, argc, argv);
    if (!words.pid)
        quit(1, "no process was named; pass -p PID, or set ROCPROF_ATTACH_PID");
    settings->pid = (pid_t)parse_integer(words.pid, "pid", INT_MIN, INT_MAX);
    settings->duration_ms =
        words.duration ? parse_integer(words.duration, "duration", 0, LONG_MAX / 2000000) : -1;
    if (!settings->library)
        settings->library = find_own_library(settings);
    if (!settings->tool)
        settings->tool = choose_tool(settings, words.fallback);
}
