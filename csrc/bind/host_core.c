/* The host's bridge.core: the tables of the guest's, and those that the guest goes without. */
#include "bind/bind.h"

__attribute__((visibility("default"))) int luaopen_bridge_core(lua_State *L) {
  static const luaL_Reg tables[] = {{"askers", bind_open_askers},
                                    {"control", bind_open_control},
                                    {"confine", bind_open_confine},
                                    {"fetch", bind_open_fetch},
                                    {"launch", bind_open_launch},
                                    {"ledger", bind_open_ledger},
                                    {"metrics", bind_open_metrics},
                                    {"observer", bind_open_observer},
                                    {"proxy", bind_open_proxy},
                                    {"secrets", bind_open_secrets},
                                    {"upstream", bind_open_upstream},
                                    {"yaml", bind_open_yaml},
                                    {NULL, NULL}};
  bind_open_core(L);
  bind_add_tables(L, tables);
  return 1;
}
