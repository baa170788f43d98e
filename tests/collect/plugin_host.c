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

int main(int argc, char **argv)
{
    char action[32];
    long count = 0;
    folder = argv[argc - 1];
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    while (write(STDOUT_FILENO, "done\n", 5) == 5 && scanf("%31s %ld", action, &count) == 2) {
        long spins = strcmp(action, "slowly") == 0 ? 300000000 : 3000000;
        while (count--) {
            use_red(spins);
            use_blue(spins);
        }
    }
}
