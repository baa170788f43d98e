/* pprof's gzipped protocol buffer. Each frame of the recording becomes a location. */
#include "report/report.h"

#include "pprof.pb-c.h"

#include <zlib.h>

struct writer {
    ProtobufCBuffer buffer;
    struct report *report;
    z_stream deflater;
    struct profile profile;
    struct table strings, functions;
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

static void write_head(struct writer *writer)
{
    const struct process_row *first = writer->report->processes.items;
    const struct kind *kind = writer->profile.kind;
    string_index(writer, "");
    Pprof__ValueType types[MOST_METRICS], *list[MOST_METRICS];
    for (size_t i = 0; i < kind->metric_count; i++) {
        types[i] = (Pprof__ValueType)PPROF__VALUE_TYPE__INIT;
        types[i].type = string_index(writer, kind->metrics[i].name);
        types[i].unit = string_index(writer, unit_words[kind->metrics[i].unit]);
        list[i] = &types[i];
    }
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample_type = kind->metric_count;
    part.sample_type = list;
    part.default_sample_type = string_index(writer, kind->metrics[kind->main].name);
    part.period_type = &types[MAX(kind_metric_in(kind, FIELD_WEIGHT), 0)];
    part.period = first->interval;
    part.time_nanos = first->start_ns;
    part.duration_nanos = first->duration_ns;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
}

static void write_mapping(struct writer *writer, size_t index)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT, *mappings = &mapping;
    mapping.id = index;
    mapping.filename = string_index(writer, writer->profile.objects[index].path);
    mapping.build_id = string_index(writer, writer->profile.objects[index].build_id);
    mapping.has_functions = true;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_mapping = 1;
    part.mapping = &mappings;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
}

static void write_location(struct writer *writer, size_t index)
{
    const struct profile_frame *frame = &writer->profile.frames[index];
    const struct profile_function *named = &writer->profile.functions[frame->function];
    Pprof__Function function = PPROF__FUNCTION__INIT, *functions = &function;
    function.name = string_index(writer, named->name);
    function.system_name = string_index(writer, named->symbol);
    function.filename = string_index(writer, *frame->file ? frame->file : named->library);
    struct entry *known = table_add(
        &writer->functions, table_key((uint64_t)function.system_name, (uint64_t)function.filename));
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_function = !known->value;
    part.function = &functions;
    function.id = known->value = known->value ? known->value : writer->functions.count;

    Pprof__Line line = PPROF__LINE__INIT, *lines = &line;
    line.function_id = function.id;
    line.line = frame->line;
    Pprof__Location location = PPROF__LOCATION__INIT, *locations = &location;
    location.id = index;
    location.mapping_id = frame->object;
    location.address = frame->offset;
    location.n_line = 1;
    location.line = &lines;
    part.n_location = 1;
    part.location = &locations;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
}

static void write_sample(struct writer *writer, const struct profile_row *row)
{
    const struct profile *profile = &writer->profile;
    uint64_t path[DEEPEST_TREE];
    int64_t values[MOST_METRICS];
    Pprof__Sample sample = PPROF__SAMPLE__INIT, *samples = &sample;
    for (size_t frame = row->frame; frame; frame = profile->frames[frame].parent)
        path[sample.n_location_id++] = frame;
    for (; sample.n_value < profile->kind->metric_count; sample.n_value++)
        values[sample.n_value] = profile_value(row, &profile->kind->metrics[sample.n_value]);
    char wait[STATE_LABEL_SIZE];
    const char *texts[][2] = {
        {"process", processes_find(&writer->report->processes, row->process)->label},
        {"thread", row->thread_name},
        {"state", state_words[row->state]},
        {"wait", row->wait ? state_label(profile, row, wait) : NULL}};
    Pprof__Label labels[COUNT_OF(texts)], *list[COUNT_OF(texts)];
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (!texts[i][1] || !*texts[i][1])
            continue;
        labels[i] = (Pprof__Label)PPROF__LABEL__INIT;
        labels[i].key = string_index(writer, texts[i][0]);
        labels[i].str = string_index(writer, texts[i][1]);
        list[sample.n_label++] = &labels[i];
    }
    sample.location_id = path;
    sample.value = values;
    sample.label = list;
    Pprof__Profile part = PPROF__PROFILE__INIT;
    part.n_sample = 1;
    part.sample = &samples;
    pprof__profile__pack_to_buffer(&part, &writer->buffer);
}

void write_pprof(struct report *report)
{
    enum { GZIP_WINDOW = 15 + 16, MEMORY_LEVEL = 8 };
    struct writer writer = {.buffer = {append}, .report = report};
    if (deflateInit2(&writer.deflater, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        must_have(NULL);
    profile_load(&writer.profile, report->recording, report->kinds);
    write_head(&writer);
    for (size_t i = 1; i < writer.profile.object_count; i++)
        write_mapping(&writer, i);
    for (size_t i = 1; i < writer.profile.frame_count; i++)
        write_location(&writer, i);
    for (size_t i = 0; i < writer.profile.row_count; i++)
        write_sample(&writer, &writer.profile.rows[i]);
    compress_some(&writer, NULL, 0, Z_FINISH);
    deflateEnd(&writer.deflater);
    profile_free(&writer.profile);
    table_free(&writer.strings);
    table_free(&writer.functions);
}
