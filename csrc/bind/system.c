/* core.system: what the Lua side needs of files, sockets and the process. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <llhttp.h>
#include <nghttp2/nghttp2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/token.h"
#include "base/tree.h"
#include "bind/bind.h"
#include "bind/embedded.h"
#include "io/acceptor.h"

static int system_log(lua_State *L) {
  log_line("%s", luaL_checkstring(L, 1));
  return 0;
}

static int system_environment(lua_State *L) {
  lua_newtable(L);
  for (char **entry = environ; *entry; entry++) {
    slice_t value = slice_of(*entry);
    bind_push_slice(L, slice_cut(&value, '='));
    bind_push_slice(L, value);
    lua_rawset(L, -3);
  }
  return 1;
}

static int system_pid(lua_State *L) {
  lua_pushinteger(L, getpid());
  return 1;
}

static int system_token(lua_State *L) {
  char token[TOKEN_SIZE + 1];
  token_generate(token);
  lua_pushstring(L, token);
  return 1;
}

static int system_digest(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)hash_bytes((hash_key_t){0}, bind_check_slice(L, 1)));
  return 1;
}

static int system_shipped_policy(lua_State *L) {
  const embedded_t *file = embedded_find(lua_pushfstring(L, "policies/%s", bind_check_text(L, 1)));
  if (file) bind_push_slice(L, embedded_text(file));
  return file != NULL;
}

static int push_buffer(lua_State *L) {
  bind_push_slice(L, buffer_slice(lua_touserdata(L, 1)));
  return 1;
}

/* (path, limit, follows links) */
static int system_read_file(lua_State *L) {
  buffer_t text = {0};
  int error = file_read(AT_FDCWD, bind_check_text(L, 1), lua_toboolean(L, 3) ? 0 : O_NOFOLLOW,
                        (size_t)bind_check_int(L, 2), &text);
  lua_pushcfunction(L, push_buffer);
  lua_pushlightuserdata(L, &text);
  int status = lua_pcall(L, 1, 1, 0);
  buffer_free(&text);
  if (status != LUA_OK) return lua_error(L);
  if (!error) return 1;
  bind_fail(L, error);
  lua_pushstring(L, file_error_text(error));
  lua_replace(L, -3);
  return 3;
}

/* (path, text, mode): the file appears whole or not at all. */
static int system_write_file(lua_State *L) {
  const char *path = bind_check_text(L, 1);
  slice_t text = bind_check_slice(L, 2);
  mode_t mode = (mode_t)bind_check_int(L, 3);
  char temporary[PATH_MAX];
  if (snprintf(temporary, sizeof temporary, "%s.XXXXXX", path) >= PATH_MAX)
    return bind_fail(L, -ENAMETOOLONG);
  int fd = mkostemp(temporary, O_CLOEXEC);
  if (fd < 0) return bind_fail(L, -errno);
  int error = fchmod(fd, mode) ? -errno : file_write_all(fd, text);
  if ((close(fd) || (!error && rename(temporary, path))) && !error) error = -errno;
  if (error) unlink(temporary);
  return bind_result(L, error);
}

static int system_real_path(lua_State *L) {
  char path[PATH_MAX];
  if (!realpath(bind_check_text(L, 1), path)) return bind_fail(L, -errno);
  lua_pushstring(L, path);
  return 1;
}

/* "file", "folder" or "other", following links. */
static int system_kind(lua_State *L) {
  struct stat status;
  if (stat(bind_check_text(L, 1), &status)) return bind_fail(L, -errno);
  lua_pushstring(L, S_ISREG(status.st_mode)   ? "file"
                    : S_ISDIR(status.st_mode) ? "folder"
                                              : "other");
  return 1;
}

static int system_make_folder(lua_State *L) {
  return bind_result(L, tree_make(bind_check_text(L, 1), (mode_t)bind_check_int(L, 2)));
}

static int system_make_temporary_folder(lua_State *L) {
  char parent[PATH_MAX], path[PATH_MAX + 16];
  int error = uv_os_tmpdir(parent, &(size_t){sizeof parent});
  if (error) return bind_fail(L, error);
  snprintf(path, sizeof path, "%s/bridge-XXXXXX", parent);
  if (!mkdtemp(path)) return bind_fail(L, -errno);
  lua_pushstring(L, path);
  return 1;
}

static int system_remove_tree(lua_State *L) {
  return bind_result(L, tree_remove(bind_check_text(L, 1)));
}

static int system_socket_pair(lua_State *L) {
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, fds)) return bind_fail(L, -errno);
  lua_pushinteger(L, fds[0]);
  lua_pushinteger(L, fds[1]);
  return 2;
}

/* Returns a descriptor and the port. */
static int system_listen(lua_State *L) {
  int fd = socket_listen(bind_check_text(L, 1), bind_check_int(L, 2));
  if (fd < 0) return bind_fail(L, fd);
  lua_pushinteger(L, fd);
  lua_pushinteger(L, socket_port(fd));
  return 2;
}

static int system_close(lua_State *L) {
  return bind_result(L, close(bind_check_int(L, 1)) ? -errno : 0);
}

/* The executable, or the Lua module, that this code is in. */
static int system_own_file(lua_State *L) {
  Dl_info info;
  struct link_map *object = NULL;
  bool is_module =
      dladdr1(embedded_files, &info, (void **)&object, RTLD_DL_LINKMAP) && object->l_name[0];
  lua_settop(L, 0);
  lua_pushstring(L, is_module ? object->l_name : "/proc/self/exe");
  return system_real_path(L);
}

static void set_versions(lua_State *L) {
  lua_newtable(L);
  bind_set_slice(L, "Lua", SLICE(LUA_VERSION_MAJOR "." LUA_VERSION_MINOR "." LUA_VERSION_RELEASE));
  bind_set_slice(L, "libuv", slice_of(uv_version_string()));
  bind_set_slice(L, "nghttp2", slice_of(nghttp2_version(0)->version_str));
  lua_pushfstring(L, "%d.%d.%d", LLHTTP_VERSION_MAJOR, LLHTTP_VERSION_MINOR, LLHTTP_VERSION_PATCH);
  lua_setfield(L, -2, "llhttp");
  lua_setfield(L, -2, "versions");
}

int bind_open_system(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"close", system_close},
      {"digest", system_digest},
      {"environment", system_environment},
      {"kind", system_kind},
      {"listen", system_listen},
      {"log", system_log},
      {"make_folder", system_make_folder},
      {"make_temporary_folder", system_make_temporary_folder},
      {"own_file", system_own_file},
      {"pid", system_pid},
      {"read_file", system_read_file},
      {"real_path", system_real_path},
      {"remove_tree", system_remove_tree},
      {"shipped_policy", system_shipped_policy},
      {"socket_pair", system_socket_pair},
      {"token", system_token},
      {"write_file", system_write_file},
      {NULL, NULL},
  };
  luaL_newlib(L, functions);
  set_versions(L);
  return 1;
}
