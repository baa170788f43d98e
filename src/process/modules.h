/* The program and its libraries, from the loader's own list in the target's memory. */
#ifndef PERCH_PROCESS_MODULES_H
#define PERCH_PROCESS_MODULES_H

#include "process/image.h"
#include "process/maps.h"
#include "process/process.h"

struct module {
    char *name;       /* as the loader knows it; empty for the program */
    const char *path; /* as the maps show it */
    uint64_t link;    /* the loader's record of it */
    struct image image;
};

struct modules {
    struct module *items; /* in load order, the program first */
    size_t count;
    bool is_static; /* there is no loader, and the program is the only module */
    bool settled;   /* the list was whole, and the loader was not changing it */
};

/* `maps` must outlive the result. An unsettled result is worth reading again. */
MUST_CHECK perch_error *modules_read(struct modules *modules, const struct space *space,
                                     const struct maps *maps, const struct auxiliary *auxiliary);
void modules_free(struct modules *modules);

const struct module *modules_at(const struct modules *modules, uint64_t address);

/* Whether `library` is the module's path, its file name, or that name up to a dot. */
bool module_is_named(const struct module *module, const char *library);
const struct module *modules_named(const struct modules *modules, const char *library);

/* NULL if the process has another C library, or none. */
const struct module *modules_glibc(const struct modules *modules);

/* The first module in load order that defines a symbol. */
const struct module *modules_find(const struct modules *modules, const char *name,
                                  struct symbol *symbol);

/* Finds "[library:]symbol[@version]". */
MUST_CHECK perch_error *modules_resolve(const struct modules *modules, const char *name,
                                        struct symbol *symbol);

#endif
