#include "report/html/tree.h"

#include "recording/difference.h"

static uint64_t text_key(const char *first, const char *second)
{
    return table_key(hash_bytes(HASH_SEED, first, strlen(first)),
                     hash_bytes(HASH_SEED, second, strlen(second)));
}

static size_t function_at(struct page_tree *tree, uint64_t key, const char *name,
                          const char *library, const char *language)
{
    struct entry *entry = table_add(&tree->function_index, key);
    if (!entry->value) {
        *MUST_APPEND(tree->functions, tree->function_count) = (struct page_function){
            must_have(strdup(name)), must_have(strdup(library)), language, false};
        tree->name_bytes += strlen(name) + strlen(library);
        entry->value = tree->function_count;
    }
    return entry->value - 1;
}

static size_t file_at(struct page_tree *tree, const char *path)
{
    struct entry *entry = table_add(&tree->file_index, table_key((uintptr_t)path, 0));
    if (!entry->value) {
        *MUST_APPEND(tree->files, tree->file_count) = path;
        entry->value = tree->file_count;
    }
    return entry->value - 1;
}

static size_t node_at(struct page_tree *tree, struct page_node node)
{
    struct entry *entry =
        table_add(&tree->node_index, table_key(table_key(node.parent, node.function),
                                               table_key(node.file, (uint64_t)node.line)));
    if (!entry->value) {
        entry->value = tree->node_count;
        *MUST_APPEND(tree->nodes, tree->node_count) = node;
    }
    return entry->value;
}

void page_tree_begin(struct page_tree *tree, const struct profile *profile)
{
    *tree = (struct page_tree){
        .profile = profile, .frame_nodes = must_have(calloc(profile->frame_count, sizeof(size_t)))};
    MUST_APPEND(tree->nodes, tree->node_count);
    function_at(tree, table_key(0, 0), "all", "", "none");
    file_at(tree, "");
}

void page_tree_free(struct page_tree *tree)
{
    for (size_t i = 0; i < tree->function_count; i++) {
        free(tree->functions[i].name);
        free(tree->functions[i].library);
    }
    free(tree->functions);
    free(tree->nodes);
    free(tree->files);
    free(tree->frame_nodes);
    table_free(&tree->node_index);
    table_free(&tree->function_index);
    table_free(&tree->file_index);
}

static size_t add_frame(struct page_tree *tree, size_t parent, size_t index, bool with_line)
{
    const struct profile_frame *frame = &tree->profile->frames[index];
    const struct profile_function *function = &tree->profile->functions[frame->function];
    struct page_node node = {.parent = parent,
                             .function = function_at(tree, table_key(frame->function, 0),
                                                     function->name, function->library,
                                                     language_words[function->language])};
    tree->functions[node.function].own = function->own;
    if (frame->line && *frame->file && (with_line || function->language == LANGUAGE_PYTHON)) {
        node.file = file_at(tree, frame->file);
        node.line = frame->line;
    }
    return node_at(tree, node);
}

size_t page_tree_frame(struct page_tree *tree, size_t parent, size_t frame)
{
    return add_frame(tree, parent, frame, true);
}

size_t page_tree_stack(struct page_tree *tree, size_t frame)
{
    size_t path[DEEPEST_TREE], length = 0;
    for (; frame && !tree->frame_nodes[frame]; frame = tree->profile->frames[frame].parent)
        path[length++] = frame;
    size_t node = tree->frame_nodes[frame];
    while (length--) {
        node = add_frame(tree, node, path[length], !tree->without_calling_lines);
        tree->frame_nodes[path[length]] = node;
    }
    return node;
}

size_t page_tree_label(struct page_tree *tree, size_t parent, const char *label,
                       const char *language)
{
    size_t function = function_at(tree, text_key(label, language), label, "", language);
    return node_at(tree, (struct page_node){.parent = parent, .function = function});
}

size_t page_tree_function(struct page_tree *tree, const char *name, const char *library)
{
    return function_at(tree, text_key(name, library), name, library, "native");
}

static void write_function(const struct page_function *function, struct page *page)
{
    bool native = strcmp(function->language, "native") == 0;
    AUTO_FREE char *lasting = page->is_side ? lasting_name(function->name, native) : NULL;
    const char *name = lasting ? lasting : function->name;
    const char *short_name = report_name(page->report, name);
    json_cells(page->json, "ttttb", name, strcmp(short_name, name) != 0 ? short_name : "",
               function->library, function->language, function->own);
}

void page_tree_write(const struct page_tree *tree, struct page *page)
{
    struct json *json = page->json;
    json_open_table(json, "functions", "name shortName library language own");
    for (size_t i = 0; i < tree->function_count; i++)
        write_function(&tree->functions[i], page);
    json_close_table(json);
    json_open(json, "files", '[');
    for (size_t i = 0; i < tree->file_count; i++)
        json_text(json, NULL, tree->files[i]);
    json_close(json, ']');
    json_open_table(json, "nodes", "parent function file line");
    for (const struct page_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++)
        json_cells(json, "zzzi", node->parent, node->function, node->file, node->line);
    json_close_table(json);
}
