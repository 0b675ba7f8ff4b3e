/* The processes below this one, which must be a subreaper, so that none can leave the tree. */
#pragma once

#include <stdbool.h>

/* Whether the ids in /proc are those that we know processes by. The rest relies on it. */
bool descendants_are_visible(void);

/* Finds them in /proc, and signals each in a way that cannot reach a later process with its id. */
void descendants_signal(int signal);

/* Kills and reaps until there is no child left, which is the proof. */
void descendants_kill_all(void);
