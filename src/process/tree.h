/* Finding the descendants of a process. */
#ifndef PERCH_PROCESS_TREE_H
#define PERCH_PROCESS_TREE_H

#include "process/procfs.h"

/* Appends the descendants of every listed process, breadth first, leaving out our own. */
MUST_CHECK perch_error *tree_add_descendants(struct pid_list *list);

#endif
