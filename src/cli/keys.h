/* The keys of the live view. */
#ifndef PERCH_CLI_KEYS_H
#define PERCH_CLI_KEYS_H

#include "recording/terms.h"

#include <stdbool.h>

/* Starts to take keys, unless stdin is not our terminal. `q` then acts as SIGINT does. */
bool keys_listen(void);

/* The order that was last asked for. */
enum row_order keys_order(void);

/* Puts the terminal back as it was. */
void keys_stop(void);

#endif
