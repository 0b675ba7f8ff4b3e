/* `bridge-guest keep`: a fresh, small process with no secret in its memory, which confines a
 * command and keeps it. bridge starts it; see proc/launch.c. */
#pragma once

_Noreturn void launcher_run(void);
