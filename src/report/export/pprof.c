/* pprof's gzipped protocol buffer. Each frame of the recording becomes a location. */
#include "report/report.h"

#include "pprof.pb-c.h"

#include <zlib.h>

struct writer {
    ProtobufCBuffer buffer;
    struct report *report;
    z_stream deflater;
    struct table strings, functions, parents;
};

static void compress_some(struct writer *writer, const uint8_t *bytes, size_t size, int flush)
{
    unsigned char chunk[16 * KIB];
    writer->deflater.next_in = (Bytef *)bytes;
    writer->deflater.avail_in = (uInt)size;
    do {
        writer->deflater.next_out = chunk;
        writer->deflater.avail_out = sizeof chunk;
        deflate(&writer->deflater, flush);
        fwrite(chunk, 1, sizeof chunk - writer->deflater.avail_out, writer->report->file);
    } while (!writer->deflater.avail_out);
}

static void append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
    compress_some((struct writer *)buffer, bytes, size, Z_NO_FLUSH);
}

static int64_t string_index(struct writer *writer, const char *text)
{
    struct entry *entry =
        table_add(&writer->strings, table_key(hash_bytes(HASH_SEED, text, strlen(text)), 0));
    if (!entry->value) {
        entry->value = writer->strings.count;
        Pprof__Profile part = PPROF__PROFILE__INIT;
        part.n_string_table = 1;
        part.string_table = (char **)&text;
        pprof__profile__pack_to_buffer(&part, &writer->buffer);
    }
    return (int64_t)entry->value - 1;
}

static int64_t column_index(struct writer *writer, sqlite3_stmt *row, int column)
{
    AUTO_FREE char *text = db_text(row, column);
    return string_index(writer, text);
}

static Pprof__ValueType value_type(struct writer *writer, const char *type, const char *unit)
{
    Pprof__ValueType value = PPROF__VALUE_TYPE__INIT;
    value.type = string_index(writer, type);
    value.unit = string_index(writer, unit);
    return value;
}

static void write_head(struct writer *writer, bool heap)
{
    const struct process_row *first = writer->report->processes.items;
    string_index(writer, "");
    Pprof__ValueType types[METRICS], *list[METRICS] = {types, types + 1, types + 2, types + 3};
    types[COUNT] = value_type(writer, heap ? "alloc_objects" : "samples", "count");
    types[WEIGHT] =
        value_type(writer, heap ? "alloc_space" : "cpu", heap ? "bytes" : "nanoseconds");
    types[LIVE_COUNT] = value_type(writer, "inuse_objects", "count");
    types[LIVE_WEIGHT] = value_type(writer, "inuse_space", "bytes");
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_type = heap ? METRICS : 2;
    part.sample_type = list;
    part.period_type = &types[WEIGHT];
    part.period = first->interval;
    part.time_nanos = first->start_ns;
    part.duration_nanos = first->duration_ns;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
}

static void write_location(struct writer *writer, sqlite3_stmt *frame)
{
    Pprof__Function function = PPROF__FUNCTION__INIT, *functions = &function;
    function.name = column_index(writer, frame, 2);
    function.system_name = column_index(writer, frame, 3);
    function.filename = column_index(writer, frame, 4);
    struct entry *known = table_add(
        &writer->functions, table_key((uint64_t)function.system_name, (uint64_t)function.filename));
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_function = !known->value;
    part.function = &functions;
    function.id = known->value = known->value ? known->value : writer->functions.count;

    Pprof__Line line = PPROF__LINE__INIT, *lines = &line;
    line.function_id = function.id;
    line.line = db_int(frame, 5);
    Pprof__Location location = PPROF__LOCATION__INIT, *locations = &location;
    location.id = (uint64_t)db_int(frame, 0);
    location.n_line = 1;
    location.line = &lines;
    part.n_location = 1;
    part.location = &locations;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
    table_add(&writer->parents, location.id)->value = (uint64_t)db_int(frame, 1);
}

static void write_sample(struct writer *writer, sqlite3_stmt *row, bool heap)
{
    uint64_t path[DEEPEST_TREE];
    int64_t values[METRICS];
    Pprof__Sample sample = PPROF__SAMPLE__INIT, *samples = &sample;
    for (const struct entry *frame = table_find(&writer->parents, (uint64_t)db_int(row, 1));
         frame && sample.n_location_id < DEEPEST_TREE;
         frame = table_find(&writer->parents, frame->value))
        path[sample.n_location_id++] = frame->key;
    for (int i = 0; i < METRICS; i++)
        values[i] = db_int(row, 2 + i);
    Pprof__Label label = PPROF__LABEL__INIT, *labels = &label;
    label.key = string_index(writer, "process");
    label.str =
        string_index(writer, processes_find(&writer->report->processes, db_int(row, 0))->label);
    sample.location_id = path;
    sample.n_value = heap ? METRICS : 2;
    sample.value = values;
    sample.n_label = 1;
    sample.label = &labels;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample = 1;
    part.sample = &samples;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
}

void write_pprof(struct report *report)
{
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    struct recording *recording = report->recording;
    struct writer writer = {.buffer = {append}, .report = report};
    bool heap = strcmp(report->kind, "heap") == 0;
    if (deflateInit2(&writer.deflater, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        must_have(NULL);
    write_head(&writer, heap);
    sqlite3_stmt *row = db_query(
        recording,
        "SELECT frames.id, parent, name, symbol, coalesce(file, library), line FROM frames "
        "JOIN functions f ON f.id = function",
        "");
    while (db_next(recording, row))
        write_location(&writer, row);
    row = db_query(recording,
                   "SELECT process, frame, count, weight, live_count, live_weight FROM samples "
                   "WHERE process IN chosen",
                   "");
    while (db_next(recording, row))
        write_sample(&writer, row, heap);
    compress_some(&writer, NULL, 0, Z_FINISH);
    deflateEnd(&writer.deflater);
    table_free(&writer.strings);
    table_free(&writer.functions);
    table_free(&writer.parents);
}
