/* The processes below this one, which must be a subreaper, so that none can leave the tree. */
#pragma once

#include <stdbool.h>

/* Whether the ids in /proc are those that we know processes by. The rest relies on it. */
bool descendants_are_visible(void);

/* Finds them in /proc. Each is signalled through its /proc folder, never through a bare id. */
void descendants_signal(int signal);

/* Kills and reaps until there is no child left, which is the proof. */
void descendants_kill_all(void);
