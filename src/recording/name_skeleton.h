/* Cutting down one C++ or Rust name. */
#ifndef PERCH_RECORDING_NAME_SKELETON_H
#define PERCH_RECORDING_NAME_SKELETON_H

/* Drops the return type, template arguments, parameters and far scopes. The caller frees it. */
char *name_skeleton(const char *full);

#endif
