#include "process/tree.h"

#include <errno.h>

struct edge {
    pid_t parent, child;
};

static int by_parent(const void *left, const void *right)
{
    const struct edge *a = left, *b = right;
    return a->parent != b->parent ? a->parent - b->parent : a->child - b->child;
}

static size_t first_edge_of(const struct edge *edges, size_t count, pid_t parent)
{
    size_t low = 0;
    for (size_t high = count; low < high;) {
        size_t middle = (low + high) / 2;
        if (edges[middle].parent < parent)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Every process names its parent, whereas the `children` files need a kernel option. */
perch_error *tree_add_descendants(struct pid_list *list)
{
    struct pid_list all;
    if (!procfs_list(&all, "/proc"))
        return error_system(errno, "cannot list /proc");
    AUTO_FREE pid_t *ids = all.ids;
    AUTO_FREE struct edge *edges = calloc(all.count + 1, sizeof *edges);
    if (!edges)
        return error_no_memory();
    size_t count = 0;
    for (size_t i = 0; i < all.count; i++) {
        struct task_stat stat;
        if (ids[i] != getpid() && !pid_list_has(list, ids[i]) && procfs_stat(ids[i], &stat))
            edges[count++] = (struct edge){stat.parent, ids[i]};
    }
    qsort(edges, count, sizeof *edges, by_parent);
    for (size_t next = 0; next < list->count; next++) {
        pid_t parent = list->ids[next];
        for (size_t i = first_edge_of(edges, count, parent); i < count && edges[i].parent == parent;
             i++)
            if (!pid_list_add(list, edges[i].child))
                return error_no_memory();
    }
    return NULL;
}
