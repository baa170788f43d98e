/* Tells the user's own code from the system's, the interpreter's and that of installed packages. */
#ifndef PERCH_RECORDING_OWNERSHIP_H
#define PERCH_RECORDING_OWNERSHIP_H

#include "recording/profile.h"

/* Sets each function's `own`, from its paths. */
void ownership_decide(struct profile *profile);

#endif
