/* Folded stacks: "root;...;leaf weight", in samples for cpu and in live bytes for heap. */
#include "report/report.h"

#include <inttypes.h>

static void write_path(FILE *file, const struct call_tree *tree, size_t leaf)
{
    size_t path[DEEPEST_TREE], length = 0;
    for (size_t node = leaf; node; node = tree->nodes[node].parent)
        path[length++] = node;
    while (length--) {
        for (const char *c = tree->functions[tree->nodes[path[length]].function].name; *c; c++)
            putc(*c == ';' ? ':' : *c, file);
        putc(length ? ';' : ' ', file);
    }
}

void write_folded(struct report *report)
{
    enum metric metric = strcmp(report->kind, "heap") == 0 ? LIVE_WEIGHT : COUNT;
    struct call_tree tree;
    call_tree_load(&tree, report->recording, report->kind, 0);
    for (size_t i = 1; i < tree.node_count; i++) {
        if (!tree.nodes[i].self[metric])
            continue;
        write_path(report->file, &tree, i);
        fprintf(report->file, "%" PRId64 "\n", tree.nodes[i].self[metric]);
    }
    call_tree_free(&tree);
}
