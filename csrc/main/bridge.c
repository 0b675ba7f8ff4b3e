#include "bind/bind.h"
#include "main/program.h"

int main(int argc, char **argv) { return program_run(argc, argv, luaopen_bridge_core); }
