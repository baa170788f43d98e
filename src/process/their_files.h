/* Files as another process sees them: under its root and working folder, and with its rights. */
#ifndef PERCH_PROCESS_THEIR_FILES_H
#define PERCH_PROCESS_THEIR_FILES_H

#include <stdbool.h>
#include <sys/types.h>

/*
 * An O_PATH descriptor, found with our own rights. A relative path starts at the thread's working
 * folder. -1 leaves the cause in errno.
 */
int their_file_find(pid_t tid, const char *path);

/* The same, for reading. Anything but a regular file stays unopened, so that reading it fails. */
int their_file_open(pid_t tid, const char *path);

/*
 * Whether the modes of the file and its folders surely keep the thread from reading it. Where an
 * access list or a capability has a say, the answer is no.
 */
bool their_file_is_forbidden(pid_t tid, const char *path);

#endif
