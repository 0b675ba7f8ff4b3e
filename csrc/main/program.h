/* What the two executables share: the process's set-up, and the Lua state of the command line. */
#pragma once

#include <lua.h>

/* Runs bridge.cli with `open_core` as bridge.core, and returns the exit status. */
int program_run(int argc, char **argv, lua_CFunction open_core);
