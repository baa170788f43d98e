#include "recording/internal.h"

perch_error *recording_status(const struct recording *recording)
{
    const perch_error *error = recording->error;
    return error ? error_new(perch_error_code(error), "%s", perch_error_message(error)) : NULL;
}

static perch_error *commit(struct recording *recording, bool last)
{
    tallies_flush(recording);
    if (recording->sharing)
        sharing_commit(recording, last);
    else
        db_script(recording, "COMMIT; BEGIN");
    return recording_status(recording);
}

perch_error *recording_commit(struct recording *recording)
{
    return commit(recording, false);
}

perch_error *recording_finish(struct recording *recording)
{
    return commit(recording, true);
}

perch_error *recording_create(struct recording *recording, const char *path, const char *name)
{
    db_connect(recording, path, name, WRITE_ALONE);
    db_initialize(recording, WRITE_ALONE);
    return recording_commit(recording);
}

void recording_close(struct recording *recording)
{
    db_disconnect(recording);
    names_free(recording->names);
    tallies_free(recording->tallies);
    sharing_free(recording->sharing);
    perch_error_free(recording->error);
    free(recording->name);
    *recording = (struct recording){0};
}
