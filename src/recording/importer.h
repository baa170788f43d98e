/* Brings one recording's functions, frames and waits into another, as they are asked for. */
#ifndef PERCH_RECORDING_IMPORTER_H
#define PERCH_RECORDING_IMPORTER_H

#include "recording/recording.h"

struct importer {
    struct recording *into, *from;
    struct table functions, frames, waits; /* from the old id to the new */
    struct table taken_frames;             /* and back */
};

/* Each returns the new id, or 0 if `from` has no such row. */
int64_t import_function(struct importer *importer, int64_t id);
int64_t import_frame(struct importer *importer, int64_t id);
int64_t import_wait(struct importer *importer, int64_t id);

void importer_free(struct importer *importer);

#endif
