#include "recording/call_tree.h"

#include "base/text.h"

#include <stdio.h>

struct builder {
    struct call_tree *tree;
    enum tree_options options;
    struct table nodes;     /* from a frame to its node */
    struct table functions; /* from the profile's index, or a state's label, to the tree's */
    struct table children;  /* from a node and a function to the child */
};

const char *state_label(const struct profile *profile, const struct profile_row *row,
                        char label[STATE_LABEL_SIZE])
{
    const struct profile_wait *wait = &profile->waits[row->wait];
    const char *what = *wait->call ? wait->call : wait->kind;
    if (row->state == STATE_NONE || row->state == STATE_RUNNING)
        *label = '\0';
    else if (row->state == STATE_GIL)
        snprintf(label, STATE_LABEL_SIZE, "[waiting: GIL]");
    else
        snprintf(label, STATE_LABEL_SIZE, "[%s%s%.40s%s%.120s]", state_words[row->state],
                 *what || *wait->object ? ": " : "", what, *what && *wait->object ? " " : "",
                 wait->object);
    return text_clean(label);
}

static size_t function_of_frame(struct builder *builder, size_t frame)
{
    struct call_tree *tree = builder->tree;
    size_t index = tree->profile->frames[frame].function;
    struct entry *entry = table_add(&builder->functions, table_key(index, 0));
    if (!entry->value) {
        const struct profile_function *function = &tree->profile->functions[index];
        entry->value = tree->function_count;
        *MUST_APPEND(tree->functions, tree->function_count) = (struct function_row){
            .name = function->name, .library = function->library, .function = function};
    }
    return entry->value;
}

static size_t function_of_state(struct builder *builder, const char *label)
{
    struct call_tree *tree = builder->tree;
    struct entry *entry =
        table_add(&builder->functions, table_key(hash_bytes(HASH_SEED, label, strlen(label)), 1));
    if (!entry->value) {
        entry->value = tree->function_count;
        *MUST_APPEND(tree->functions, tree->function_count) =
            (struct function_row){.name = must_have(strdup(label)), .library = ""};
    }
    return entry->value;
}

static size_t child_of(struct builder *builder, size_t parent, size_t function, size_t frame)
{
    struct call_tree *tree = builder->tree;
    const struct profile_frame *place = &tree->profile->frames[frame];
    bool by_line = builder->options & TREE_PYTHON_LINES &&
                   tree->profile->functions[place->function].language == LANGUAGE_PYTHON;
    struct entry *entry =
        table_add(&builder->children,
                  table_key(table_key(parent, function), by_line ? (uint64_t)place->line : 0));
    if (!entry->value) {
        entry->value = tree->node_count;
        struct node child = {.parent = parent,
                             .next_sibling = tree->nodes[parent].first_child,
                             .function = function,
                             .frame = frame};
        *MUST_APPEND(tree->nodes, tree->node_count) = child;
        tree->nodes[parent].first_child = entry->value;
    }
    return entry->value;
}

static size_t node_of(struct builder *builder, size_t frame)
{
    size_t path[DEEPEST_TREE], length = 0;
    const struct entry *known = NULL;
    for (; frame && !(known = table_find(&builder->nodes, frame));
         frame = builder->tree->profile->frames[frame].parent)
        path[length++] = frame;
    size_t node = known ? known->value : 0;
    while (length--) {
        node = child_of(builder, node, function_of_frame(builder, path[length]), path[length]);
        table_add(&builder->nodes, path[length])->value = node;
    }
    return node;
}

static void add_metrics(int64_t *sum, const int64_t *part)
{
    for (int i = 0; i < MOST_METRICS; i++)
        sum[i] = add_or_saturate(sum[i], part[i]);
}

/* Depth first, so that a function's total counts only its outermost nodes, in linear time. */
static void add_up(struct call_tree *tree)
{
    AUTO_FREE uint32_t *open = must_have(calloc(tree->function_count, sizeof *open));
    size_t at = 0;
    for (bool descending = true;;) {
        struct node *node = &tree->nodes[at];
        open[node->function] += descending;
        if (descending && node->first_child) {
            at = node->first_child;
            continue;
        }
        add_metrics(node->total, node->self);
        add_metrics(tree->functions[node->function].self, node->self);
        if (!--open[node->function])
            add_metrics(tree->functions[node->function].total, node->total);
        if (!at)
            return;
        add_metrics(tree->nodes[node->parent].total, node->total);
        descending = node->next_sibling;
        at = descending ? node->next_sibling : node->parent;
    }
}

/* The line with most of a function's own share, or else the first one at which it was seen. */
static void choose_lines(struct builder *builder, const struct profile_row *rows, size_t count)
{
    struct call_tree *tree = builder->tree;
    const struct profile *profile = tree->profile;
    AUTO_FREE int64_t *best = must_have(calloc(tree->function_count, sizeof *best));
    struct table lines = {0};
    for (size_t i = tree->node_count; i-- > 1;)
        tree->functions[tree->nodes[i].function].frame = tree->nodes[i].frame;
    for (const struct profile_row *row = rows; row < rows + count; row++) {
        if (!row->frame)
            continue;
        size_t function = function_of_frame(builder, row->frame);
        struct entry *line =
            table_add(&lines, table_key(function, (uint64_t)profile->frames[row->frame].line));
        int64_t sum = add_or_saturate(
            (int64_t)line->value, profile_value(row, &profile->kind->metrics[profile->kind->main]));
        line->value = (uint64_t)sum;
        if (sum >= best[function]) {
            best[function] = sum;
            tree->functions[function].frame = row->frame;
        }
    }
    table_free(&lines);
}

void call_tree_build(struct call_tree *tree, const struct profile *profile,
                     const struct profile_row *rows, size_t count, enum tree_options options)
{
    *tree = (struct call_tree){.profile = profile,
                               .leaves = must_have(calloc(count + 1, sizeof *tree->leaves))};
    struct builder builder = {.tree = tree, .options = options};
    MUST_APPEND(tree->nodes, tree->node_count);
    *MUST_APPEND(tree->functions, tree->function_count) =
        (struct function_row){.name = "all", .library = "", .function = profile->functions};
    for (size_t i = 0; i < count; i++) {
        char label[STATE_LABEL_SIZE];
        size_t node = node_of(&builder, rows[i].frame);
        if (options & TREE_STATES && *state_label(profile, &rows[i], label))
            node = child_of(&builder, node, function_of_state(&builder, label), 0);
        tree->leaves[i] = node;
        int64_t values[MOST_METRICS] = {0};
        for (size_t j = 0; j < profile->kind->metric_count; j++)
            values[j] = profile_value(&rows[i], &profile->kind->metrics[j]);
        /* Its frame is the only one at hand, so let it be that of a row which matters. */
        if (rows[i].frame && tree->functions[tree->nodes[node].function].function &&
            values[profile->kind->main] >= tree->nodes[node].self[profile->kind->main])
            tree->nodes[node].frame = rows[i].frame;
        add_metrics(tree->nodes[node].self, values);
    }
    add_up(tree);
    if (count)
        choose_lines(&builder, rows, count);
    table_free(&builder.nodes);
    table_free(&builder.functions);
    table_free(&builder.children);
}

void call_tree_free(struct call_tree *tree)
{
    for (size_t i = 0; i < tree->function_count; i++)
        if (!tree->functions[i].function)
            free((char *)tree->functions[i].name);
    free(tree->functions);
    free(tree->nodes);
    free(tree->leaves);
}
