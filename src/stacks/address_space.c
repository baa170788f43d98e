#include "stacks/address_space_private.h"

#include "base/wait.h"
#include "process/procfs.h"
#include "stacks/placement.h"

#include <errno.h>
#include <sys/uio.h>

struct address_space *address_space_new(struct store *store, pid_t pid)
{
    struct address_space *space = must_have(calloc(1, sizeof *space));
    file_finder_init(&space->finder, store, pid);
    return space;
}

struct address_space *address_space_fork(const struct address_space *parent, pid_t child)
{
    struct address_space *space = address_space_new(parent->finder.store, child);
    space->regions = regions_copy(&parent->regions);
    /* A child that has gone already cannot be asked for its root. */
    if (!*space->finder.root)
        space->finder.root = parent->finder.root;
    return space;
}

void address_space_free(struct address_space *space)
{
    if (!space)
        return;
    if (space->jit.nameless.count)
        jit_code_poll(&space->jit, &space->finder, now_ns());
    jit_code_free(&space->jit);
    table_free(&space->trace_sites);
    free(space->regions.items);
    free(space);
}

static void forget_recent(struct address_space *space, struct range range)
{
    for (size_t i = 0; i < COUNT_OF(space->recent); i++)
        if (range_has(range, space->recent[i].address))
            space->recent[i] = (struct recent_location){0};
}

bool address_space_read(struct address_space *space)
{
    struct regions now = {0};
    if (!place_everything(&now, &space->finder))
        return false;
    free(space->regions.items);
    space->regions = now;
    forget_recent(space, (struct range){0, UINT64_MAX});
    return true;
}

/* A trace tool that is loaded anew starts with an empty table. */
static void forget_trace_sites(struct address_space *space, struct range range)
{
    const struct region *region = regions_find(&space->regions, range.start);
    if (region && region->file && region->file->is_own_tool)
        table_free(&space->trace_sites);
}

void address_space_map(struct address_space *space, const struct mapping *mapping)
{
    place_mapping(&space->regions, &space->finder, mapping);
    forget_recent(space, mapping->range);
    forget_trace_sites(space, mapping->range);
}

void address_space_load(struct address_space *space, const struct loaded_object *object)
{
    place_object(&space->regions, &space->finder, object);
    forget_recent(space, object->extent);
}

void address_space_forget(struct address_space *space, struct range range)
{
    regions_cut(&space->regions, range);
    forget_recent(space, range);
}

/* A file's code that has moved to anonymous memory is the same code as lay there before. */
void address_space_take_back(struct address_space *space, const struct mapping *mapping)
{
    if (mapping->inode || !regions_have_file_in(&space->regions, mapping->range))
        address_space_forget(space, mapping->range);
}

void address_space_poll_jit(struct address_space *space, uint64_t now_ns)
{
    if (*space->jit.path)
        jit_code_poll(&space->jit, &space->finder, now_ns);
}

const struct location *address_space_look_up(struct address_space *space, uint64_t address,
                                             uint64_t time_ns)
{
    const struct region *region = regions_find(&space->regions, address);
    if (!region)
        return NULL;
    if (!region->file)
        return jit_code_locate(&space->jit, &space->finder, address, time_ns);
    const struct location *location =
        store_location(space->finder.store, region->file, address - region->bias);
    space->recent[spread_bits(address, RECENT_BITS)] = (struct recent_location){address, location};
    return location;
}

const struct location *address_space_locate(struct address_space *space, uint64_t address)
{
    const struct location *location = address_space_find(space, address, 0);
    return location ? location : store_unknown(space->finder.store);
}

size_t address_space_peek(struct address_space *space, uint64_t address, void *buffer,
                          size_t length)
{
    struct iovec local = {buffer, length}, remote = {(void *)address, length};
    ssize_t got = process_vm_readv(space->finder.tid, &local, 1, &remote, 1, 0);
    pid_t tid = got < 0 && errno == ESRCH ? procfs_live_thread(space->finder.pid) : 0;
    if (tid) {
        space->finder.tid = tid;
        got = process_vm_readv(tid, &local, 1, &remote, 1, 0);
    }
    return got < 0 ? 0 : (size_t)got;
}

bool address_space_trace_site(struct address_space *space, uint64_t address, uint64_t *value)
{
    const struct entry *entry = table_find(&space->trace_sites, address);
    if (entry)
        *value = entry->value;
    else if (address_space_peek(space, address, value, sizeof *value) == sizeof *value && *value)
        table_add(&space->trace_sites, address)->value = *value;
    else
        return false;
    return true;
}

static bool has_library(const struct address_space *space, const char *start)
{
    for (size_t i = 0; i < space->regions.count; i++)
        if (space->regions.items[i].file && starts_with(space->regions.items[i].file->name, start))
            return true;
    return false;
}

const char *address_space_advice(const struct address_space *space)
{
    if (space->nameless_count * 10 <= space->stack_count)
        return NULL;
    if (has_library(space, "libjvm.so"))
        return "much of this JVM's code is [unknown]; `jcmd PID Compiler.perfmap` names what has "
               "been compiled so far, and -XX:+PreserveFramePointer at its start gives whole "
               "stacks";
    if (has_library(space, "node") || has_library(space, "libnode.so"))
        return "much of this node's code is [unknown]; start it with --perf-basic-prof to name it";
    return "much of the code was generated at run time and is [unknown]; its compiler can name it "
           "in /tmp/perf-PID.map";
}
