/* Takes orders like the workload program. Each plug-in is only ever called from its own function.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static const char *folder;
static volatile long uses;
static void *(*unseen_dlopen)(const char *, int);

static void use(const char *colour, size_t size, long spins)
{
    char path[4096];
    snprintf(path, sizeof path, "%s/libplugin-%s.so", folder, colour);
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(size_t, long))dlsym(plugin, "work"))(size, spins);
    dlclose(plugin);
}

__attribute__((noinline)) static void use_red(long spins)
{
    use("red", 1000, spins);
    uses++;
}

__attribute__((noinline)) static void use_blue(long spins)
{
    use("blue", 7, spins);
    uses++;
}

/* The plug-in is swapped through a pointer from before the attach, which no hook sees. */
static int obey_unseen(const char *action, size_t size)
{
    static void *plugin;
    char path[4096];
    if (strcmp(action, "use") == 0) {
        ((void (*)(size_t, long))dlsym(plugin, "work"))(size, 0);
    } else if (strcmp(action, "hold") == 0 || strcmp(action, "swap") == 0) {
        snprintf(path, sizeof path, "%s/libplugin-%s.so", folder, plugin ? "blue" : "red");
        if (plugin)
            dlclose(plugin);
        plugin = unseen_dlopen(path, RTLD_NOW);
    } else {
        return 0;
    }
    return 1;
}

int main(int argc, char **argv)
{
    char action[32];
    long count = 0;
    folder = argv[argc - 1];
    unseen_dlopen = (void *(*)(const char *, int))dlsym(RTLD_DEFAULT, "dlopen");
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    while (write(STDOUT_FILENO, "done\n", 5) == 5 && scanf("%31s %ld", action, &count) == 2) {
        if (obey_unseen(action, (size_t)count))
            continue;
        long spins = strcmp(action, "slowly") == 0 ? 300000000 : 3000000;
        while (count--) {
            use_red(spins);
            use_blue(spins);
        }
    }
}
