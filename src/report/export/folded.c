/* Folded stacks: "root;...;leaf weight". */
#include "report/report.h"

#include <inttypes.h>

static void write_path(FILE *file, const struct call_tree *tree, size_t leaf)
{
    size_t path[DEEPEST_TREE], length = 0;
    for (size_t node = leaf; node; node = tree->nodes[node].parent)
        path[length++] = node;
    while (length--) {
        AUTO_FREE char *label = node_label(tree, &tree->nodes[path[length]]);
        for (char *c = label; (c = strchr(c, ';'));)
            *c = ':';
        fputs(label, file);
        putc(length ? ';' : ' ', file);
    }
}

/* The tools that read this format expect time as a count of samples. */
static size_t folded_metric(const struct kind *kind)
{
    int count = kind_metric_in(kind, FIELD_COUNT);
    return kind->metrics[kind->main].unit == UNIT_NANOSECONDS && count >= 0 ? (size_t)count
                                                                            : kind->main;
}

void write_folded(struct report *report)
{
    size_t metric = folded_metric(report->kinds);
    struct profile profile;
    struct call_tree tree;
    profile_load(&profile, report->recording, report->kinds);
    call_tree_build(&tree, &profile, profile.rows, profile.row_count,
                    TREE_STATES | TREE_PYTHON_LINES);
    for (size_t i = 1; i < tree.node_count; i++) {
        if (!tree.nodes[i].self[metric])
            continue;
        write_path(report->file, &tree, i);
        fprintf(report->file, "%" PRId64 "\n", tree.nodes[i].self[metric]);
    }
    call_tree_free(&tree);
    profile_free(&profile);
}
