/* The plugins of host.c. The build picks one by its macro. */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

int helper_step(int value);
int helper_has(const char *name);

#include "plugins/bindings.h"
#include "plugins/imports.h"
#include "plugins/runtimes.h"

/* Last, so that another function moves an allocator's, as the squatters need. */
#include "plugins/allocators.h"
