/* A kind's samples: totals by thread and stack, and when they came. Rare stacks may be thinned. */
#include "report/html/moments.h"
#include "report/html/tree.h"
#include "report/threads.h"

#include <math.h>

enum { MOST_ROW_CELLS = 1500000, MOST_NODES = 100000, MOST_NAME_BYTES = 2500000 };

/* A function that is this much rarer than the stacks that are thinned loses its name too. */
enum { RARER_FUNCTION = 16 };

struct row {
    size_t thread, node;
    enum thread_state state;
    const struct profile_row *waiter; /* one whose wait reads as this row's; NULL for none */
    int64_t fields[FIELDS];
};

struct samples {
    struct page *page;
    struct page_tree *tree;
    const struct profile *profile;
    struct thread_view *view; /* NULL unless threads have states */
    size_t field_count;
    double *stack_shares, *function_shares; /* by the profile's frames and functions */
    double least_share;                     /* of a stack that is kept whole */
    double thinned_share, nameless_share;
    struct row *rows;
    size_t row_count;
    struct table row_index, rows_by_id;
};

/* The mean of its shares of the count or weight, and of what is live. */
static double share_of(const struct profile_row *row, const double totals[FIELDS])
{
    enum field field = totals[FIELD_WEIGHT] > 0 ? FIELD_WEIGHT : FIELD_COUNT;
    double share = (double)row->fields[field] / fmax(totals[field], 1);
    if (totals[FIELD_LIVE_WEIGHT] == 0)
        return share;
    return (share + (double)row->fields[FIELD_LIVE_WEIGHT] / totals[FIELD_LIVE_WEIGHT]) / 2;
}

static void sum_fields(const struct profile *profile, double totals[FIELDS])
{
    for (int field = 0; field < FIELDS; field++) {
        totals[field] = 0;
        for (size_t i = 0; i < profile->row_count; i++)
            totals[field] += (double)profile->rows[i].fields[field];
    }
}

/* Stacks that differ only in their lines count together. */
static void weigh_stacks(struct samples *samples, const double totals[FIELDS])
{
    const struct profile *profile = samples->profile;
    AUTO_FREE size_t *firsts = must_have(calloc(profile->frame_count, sizeof *firsts));
    double *shares = samples->stack_shares =
        must_have(calloc(profile->frame_count, sizeof *shares));
    samples->function_shares = must_have(calloc(profile->function_count, sizeof *shares));
    struct table index = {0};
    for (size_t i = 1; i < profile->frame_count; i++) {
        const struct profile_frame *frame = &profile->frames[i];
        struct entry *entry = table_add(&index, table_key(firsts[frame->parent], frame->function));
        firsts[i] = entry->value = entry->value ? entry->value : i;
    }
    table_free(&index);
    for (size_t i = 0; i < profile->row_count; i++) {
        const struct profile_row *row = &profile->rows[i];
        shares[firsts[row->frame]] += share_of(row, totals);
        samples->function_shares[profile->frames[row->frame].function] += share_of(row, totals);
    }
    for (size_t i = profile->frame_count; i-- > 1;)
        shares[firsts[profile->frames[i].parent]] += firsts[i] == i ? shares[i] : 0;
    for (size_t i = 1; i < profile->frame_count; i++)
        shares[i] = shares[firsts[i]];
}

/* A rare stack keeps the callers that it has in common with others, and its innermost function. */
static size_t node_of(struct samples *samples, size_t leaf, double share)
{
    const struct profile_frame *frames = samples->profile->frames;
    if (!leaf)
        return 0;
    size_t kept = frames[leaf].parent;
    while (kept && samples->stack_shares[kept] < samples->least_share)
        kept = frames[kept].parent;
    size_t node = page_tree_stack(samples->tree, kept);
    bool named =
        samples->function_shares[frames[leaf].function] * RARER_FUNCTION >= samples->least_share;
    if (kept != frames[leaf].parent || !named) {
        node = page_tree_label(samples->tree, node, "[thinned]", "none");
        samples->thinned_share += share;
        samples->nameless_share += named ? 0 : share;
    }
    return named ? page_tree_frame(samples->tree, node, leaf) : node;
}

static void add_row(struct samples *samples, const struct profile_row *source, double share)
{
    char label[STATE_LABEL_SIZE];
    struct profile_row brief = *source;
    if (share * RARER_FUNCTION < samples->least_share)
        brief.wait = 0;
    struct row row = {
        .thread = page_thread(samples->page, source->process, source->tid, source->thread_name),
        .node = node_of(samples, source->frame, share),
        .state = source->state,
        .waiter = samples->view && brief.wait && source->state > STATE_READY ? source : NULL};
    if (*state_label(samples->profile, &brief, label))
        row.node = page_tree_label(samples->tree, row.node, label, "state");
    uint64_t wait = row.waiter ? wait_key(samples->view, source) : 0;
    struct entry *entry = table_add(&samples->row_index, table_key(table_key(row.thread, row.node),
                                                                   table_key(wait, row.state)));
    if (!entry->value) {
        *MUST_APPEND(samples->rows, samples->row_count) = row;
        entry->value = samples->row_count;
    }
    int64_t *fields = samples->rows[entry->value - 1].fields;
    for (int i = 0; i < FIELDS; i++)
        fields[i] = add_or_saturate(fields[i], source->fields[i]);
    table_add(&samples->rows_by_id, table_key((uint64_t)source->id, 0))->value = entry->value;
}

/* False as soon as they outgrow the page, unless there is nothing left to thin. */
static bool gather_rows(struct samples *samples, const double totals[FIELDS])
{
    const struct page *page = samples->page;
    size_t columns = 2 + samples->field_count + (samples->view ? 2 : 0);
    for (size_t i = 0; i < samples->profile->row_count; i++) {
        add_row(samples, &samples->profile->rows[i], share_of(&samples->profile->rows[i], totals));
        if (samples->least_share <= RARER_FUNCTION &&
            (samples->row_count * columns > page_room(page, MOST_ROW_CELLS) ||
             samples->tree->node_count > page_room(page, MOST_NODES) ||
             samples->tree->name_bytes > page_room(page, MOST_NAME_BYTES)))
            return false;
    }
    return true;
}

static void thin_further(struct samples *samples)
{
    if (samples->tree->without_calling_lines)
        samples->least_share = fmax(samples->least_share * 3, 1e-5);
    page_tree_free(samples->tree);
    page_tree_begin(samples->tree, samples->profile);
    samples->tree->without_calling_lines = true;
    table_free(&samples->row_index);
    free(samples->rows);
    samples->rows = NULL;
    samples->row_count = 0;
    samples->thinned_share = samples->nameless_share = 0;
}

static void tell_of_thinning(const struct samples *samples)
{
    const char *kind = samples->profile->kind->name;
    if (samples->tree->without_calling_lines)
        page_thinned(samples->page, "%s: native functions lack the lines from which they call.",
                     kind);
    if (samples->thinned_share > 0)
        page_thinned(samples->page,
                     "%s: in stacks with under %.2g%% each, %.1f%% in all, [thinned] stands for "
                     "the rare callers, whose totals are therefore too low. The innermost function "
                     "is kept in all but %.1f%%.",
                     kind, 100 * samples->least_share, 100 * samples->thinned_share,
                     100 * samples->nameless_share);
    if (samples->least_share > 0 && samples->view)
        page_thinned(samples->page, "%s: short waits do not say what they were for.", kind);
}

static const char *field_names(const struct samples *samples)
{
    return samples->field_count == FIELDS ? "count weight liveCount liveWeight" : "count weight";
}

/* Returns, by each wait's key, its position in the list that it writes. The first is none. */
static struct table write_waits(const struct samples *samples)
{
    struct json *json = samples->page->json;
    struct table positions = {0};
    json_open(json, "waits", '[');
    json_text(json, NULL, "");
    for (size_t i = 0; i < samples->row_count; i++) {
        const struct profile_row *waiter = samples->rows[i].waiter;
        struct entry *entry =
            waiter ? table_add(&positions, wait_key(samples->view, waiter)) : NULL;
        if (!entry || entry->value)
            continue;
        entry->value = positions.count;
        AUTO_FREE char *text = page_wait_text(samples->view, waiter);
        json_text(json, NULL, text);
    }
    json_close(json, ']');
    return positions;
}

static void write_rows(const struct samples *samples)
{
    struct json *json = samples->page->json;
    struct table waits = write_waits(samples);
    char columns[100];
    snprintf(columns, sizeof columns, "thread node %s%s", field_names(samples),
             samples->view ? " state wait" : "");
    json_open_table(json, "rows", columns);
    for (size_t i = 0; i < samples->row_count; i++) {
        const struct row *row = &samples->rows[i];
        json_cells(json, "zz", row->thread, row->node);
        for (size_t field = 0; field < samples->field_count; field++)
            json_number(json, NULL, row->fields[field]);
        if (samples->view)
            json_cells(json, "zz", (size_t)row->state,
                       row->waiter
                           ? (size_t)table_add(&waits, wait_key(samples->view, row->waiter))->value
                           : 0);
    }
    json_close_table(json);
    table_free(&waits);
}

/* What lasted is shared among the slots that it covers. */
static void add_time(const struct page *page, struct moments *moments, size_t row,
                     sqlite3_stmt *time)
{
    double start = page_time(page, db_int(time, 1)), span = fmax((double)db_int(time, 2), 0);
    size_t last = page_slot(page, start + fmax(span - 1, 0));
    int64_t given[MOST_AMOUNTS] = {0};
    for (size_t slot = page_slot(page, start); slot <= last; slot++) {
        double part =
            slot == last ? 1 : ((double)(slot + 1) * (double)page->slot_ns - start) / span;
        struct moment moment = {.row = (uint32_t)row, .slot = (uint32_t)slot};
        for (size_t i = 0; i < moments->amount_count; i++) {
            double amount = fmin(fmax((double)db_int(time, 3 + (int)i), 0), 0x1p60);
            moment.amounts[i] = llround(amount * part) - given[i];
            given[i] += moment.amounts[i];
        }
        moments_add(moments, &moment, 0);
    }
}

static void write_times(const struct samples *samples)
{
    struct page *page = samples->page;
    struct moments moments = {.amount_count = samples->field_count};
    sqlite3_stmt *time =
        page->is_side ? NULL : profile_times(samples->profile, page->report->recording);
    while (time && db_next(page->report->recording, time)) {
        const struct entry *row =
            table_find(&samples->rows_by_id, table_key((uint64_t)db_int(time, 0), 0));
        if (row)
            add_time(page, &moments, row->value - 1, time);
    }
    moments_write(&moments, page, samples->profile->kind->name, field_names(samples));
}

void page_write_samples(struct page *page, struct page_tree *tree, struct thread_view *view)
{
    struct samples samples = {
        .page = page, .tree = tree, .profile = tree->profile, .view = view, .field_count = 2};
    const struct kind *kind = tree->profile->kind;
    for (size_t i = 0; i < kind->metric_count; i++)
        if (kind->metrics[i].field >= FIELD_LIVE_COUNT)
            samples.field_count = FIELDS;
    double totals[FIELDS];
    sum_fields(tree->profile, totals);
    weigh_stacks(&samples, totals);
    while (!gather_rows(&samples, totals))
        thin_further(&samples);
    tell_of_thinning(&samples);
    write_rows(&samples);
    write_times(&samples);
    free(samples.stack_shares);
    free(samples.function_shares);
    free(samples.rows);
    table_free(&samples.row_index);
    table_free(&samples.rows_by_id);
}
