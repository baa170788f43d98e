/* The stacks and functions of one kind that the page refers to. Node 0 is the root. */
#ifndef PERCH_REPORT_HTML_TREE_H
#define PERCH_REPORT_HTML_TREE_H

#include "report/html/page.h"

struct page_function {
    char *name, *library;
    const char *language; /* or "state", or "none" for a label of the page's own */
    bool own;
};

struct page_node {
    size_t parent, function, file;
    int64_t line;
};

struct page_tree {
    const struct profile *profile;
    bool without_calling_lines; /* of native functions, so that more stacks share their nodes */
    struct page_node *nodes;
    struct page_function *functions;
    const char **files;
    size_t node_count, function_count, file_count;
    size_t name_bytes;
    size_t *frame_nodes; /* 0 until it is known */
    struct table node_index, function_index, file_index;
};

void page_tree_begin(struct page_tree *tree, const struct profile *profile);
void page_tree_free(struct page_tree *tree);
void page_tree_write(const struct page_tree *tree, struct page *page);

/* Each of these adds what is not there yet, and returns its position. */

size_t page_tree_stack(struct page_tree *tree, size_t frame);

/* A frame, with its line, under any node. */
size_t page_tree_frame(struct page_tree *tree, size_t parent, size_t frame);
size_t page_tree_label(struct page_tree *tree, size_t parent, const char *label,
                       const char *language);
size_t page_tree_function(struct page_tree *tree, const char *name, const char *library);

#endif
