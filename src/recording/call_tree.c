#include "recording/summary.h"

struct builder {
    struct call_tree *tree;
    struct recording *recording;
    struct table frames;    /* from a frame to its node and depth */
    struct table functions; /* from the recording's id to the tree's index */
    struct table children;  /* from a node and a function to the child */
};

static size_t function_index(struct builder *builder, sqlite3_stmt *frame)
{
    struct call_tree *tree = builder->tree;
    struct entry *entry = table_add(&builder->functions, table_key((uint64_t)db_int(frame, 1), 0));
    if (!entry->value) {
        entry->value = tree->function_count;
        *MUST_APPEND(tree->functions, tree->function_count) =
            (struct function_row){.name = db_text(frame, 2), .library = db_text(frame, 3)};
    }
    return entry->value;
}

static size_t child_of(struct builder *builder, size_t parent, size_t function)
{
    struct call_tree *tree = builder->tree;
    struct entry *entry = table_add(&builder->children, table_key(parent, function));
    if (!entry->value) {
        entry->value = tree->node_count;
        struct node child = {.parent = parent,
                             .next_sibling = tree->nodes[parent].first_child,
                             .function = function};
        *MUST_APPEND(tree->nodes, tree->node_count) = child;
        tree->nodes[parent].first_child = entry->value;
    }
    return entry->value;
}

/* A parent's id is lower than its child's, so no file can lead this walk in a circle. */
static size_t node_of(struct builder *builder, int64_t frame)
{
    static struct {
        int64_t frame;
        size_t function;
    } path[DEEPEST_TREE];
    size_t length = 0;
    const struct entry *known = NULL;
    while (frame > 0 && length < DEEPEST_TREE &&
           !(known = table_find(&builder->frames, (uint64_t)frame))) {
        sqlite3_stmt *row = db_query(builder->recording,
                                     "SELECT parent, function, name, library FROM frames "
                                     "JOIN functions f ON f.id = function WHERE frames.id = ?",
                                     "i", frame);
        if (!db_next(builder->recording, row))
            break;
        path[length].frame = frame;
        path[length++].function = function_index(builder, row);
        frame = db_int(row, 0) < frame ? db_int(row, 0) : 0;
        sqlite3_reset(row);
    }
    size_t node = known ? known->value : 0, depth = known ? known->extra : 0;
    while (length--) {
        if (depth < DEEPEST_TREE - 1) {
            node = child_of(builder, node, path[length].function);
            depth++;
        }
        *table_add(&builder->frames, (uint64_t)path[length].frame) =
            (struct entry){(uint64_t)path[length].frame, node, depth};
    }
    return node;
}

static void add_metrics(int64_t *sum, const int64_t *part)
{
    for (int i = 0; i < METRICS; i++)
        if (__builtin_add_overflow(sum[i], part[i], &sum[i]))
            sum[i] = INT64_MAX;
}

static bool is_recursive(const struct call_tree *tree, const struct node *node)
{
    for (size_t above = node->parent; above; above = tree->nodes[above].parent)
        if (tree->nodes[above].function == node->function)
            return true;
    return false;
}

static void add_up(struct call_tree *tree)
{
    for (size_t i = tree->node_count; i-- > 0;) {
        struct node *node = &tree->nodes[i];
        add_metrics(node->total, node->self);
        add_metrics(tree->functions[node->function].self, node->self);
        if (!is_recursive(tree, node))
            add_metrics(tree->functions[node->function].total, node->total);
        if (i)
            add_metrics(tree->nodes[node->parent].total, node->total);
    }
}

void call_tree_load(struct call_tree *tree, struct recording *recording, const char *kind,
                    int64_t process)
{
    *tree = (struct call_tree){0};
    struct builder builder = {.tree = tree, .recording = recording};
    MUST_APPEND(tree->nodes, tree->node_count);
    *MUST_APPEND(tree->functions, tree->function_count) =
        (struct function_row){.name = must_have(strdup("all")), .library = must_have(strdup(""))};
    sqlite3_stmt *row =
        db_query(recording,
                 "SELECT frame, count, weight, live_count, live_weight FROM samples "
                 "WHERE process IN (SELECT id FROM processes WHERE kind = ?1 AND id IN chosen "
                 "AND ?2 IN (0, id))",
                 "ti", kind, process);
    while (db_next(recording, row)) {
        int64_t values[METRICS];
        for (int i = 0; i < METRICS; i++)
            values[i] = MAX(db_int(row, i + 1), 0);
        size_t node = node_of(&builder, db_int(row, 0));
        add_metrics(tree->nodes[node].self, values);
    }
    add_up(tree);
    table_free(&builder.frames);
    table_free(&builder.functions);
    table_free(&builder.children);
}

void call_tree_free(struct call_tree *tree)
{
    for (size_t i = 0; i < tree->function_count; i++) {
        free(tree->functions[i].name);
        free(tree->functions[i].library);
    }
    free(tree->functions);
    free(tree->nodes);
}
