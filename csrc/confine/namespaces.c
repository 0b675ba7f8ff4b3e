#include "confine/namespaces.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

#define SAFE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define SEARCH_ONLY 0111
#define EMPTY_FILE "/.bridge-empty"

const char *const mount_names[MOUNT_KINDS + 1] = {"read", "write", "device",    "link", "scratch",
                                                  "hide", "proc",  "terminals", NULL};

static bool write_setting(const char *path, const char *text) {
  SCOPED_FD fd = open(path, O_WRONLY | O_CLOEXEC);
  return fd >= 0 && file_write_all(fd, slice_of(text)) == 0;
}

static bool map_id(const char *path, unsigned id) {
  char line[32];
  snprintf(line, sizeof line, "%u %u 1", id, id);
  return write_setting(path, line);
}

static bool raise_loopback(void) {
  SCOPED_FD fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  return fd >= 0 &&
         ioctl(fd, SIOCSIFFLAGS, &(struct ifreq){.ifr_name = "lo", .ifr_flags = IFF_UP}) == 0;
}

pid_t namespaces_enter(problem_t *problem) {
  uid_t user = geteuid();
  gid_t group = getegid();
  long flags =
      CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;
  pid_t pid = (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
  if (pid < 0)
    problem_refused(problem, errno == ENOSPC
                                 ? "create a user namespace within user.max_user_namespaces"
                                 : "create a user namespace");
  if (pid != 0) return pid;
  /* Ubuntu 24.04 lets the clone through, and refuses from here on. */
  if (!write_setting("/proc/self/setgroups", "deny") || !map_id("/proc/self/uid_map", user) ||
      !map_id("/proc/self/gid_map", group))
    problem_refused(problem, "map ids in a user namespace");
  else if (!raise_loopback())
    problem_refused(problem, "raise the loopback in a user namespace");
  return 0;
}

/* Trees: mounts that are not attached yet. Each function returns one, or -1 with errno set. */

static int new_tree(const char *type, const char *option, const char *value, unsigned attributes) {
  SCOPED_FD context = fsopen(type, FSOPEN_CLOEXEC);
  if (context < 0 || (option && fsconfig(context, FSCONFIG_SET_STRING, option, value, 0)) ||
      fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0))
    return -1;
  return fsmount(context, FSMOUNT_CLOEXEC, attributes);
}

static bool restrict_tree(int tree, unsigned attributes, unsigned depth) {
  struct mount_attr change = {.attr_set = attributes};
  return mount_setattr(tree, "", AT_EMPTY_PATH | depth, &change, sizeof change) == 0;
}

/* An earlier launch may have put a link where the source was, so none is followed. */
static int copy_tree(const char *source, unsigned attributes) {
  SCOPED_FD place = file_open_exactly(source, O_PATH);
  int tree = place < 0
                 ? -1
                 : open_tree(place, "",
                             OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH | AT_RECURSIVE);
  if (tree < 0 || restrict_tree(tree, attributes, AT_RECURSIVE)) return tree;
  close(tree);
  return -1;
}

/* Sources, and the old /proc that a new one is checked against, are gone once the root changes. */
static bool prepare(mount_t *mount, problem_t *problem) {
  mount->tree = -1;
  switch (mount->kind) {
  case MOUNT_READ: mount->tree = copy_tree(mount->source, SAFE | MOUNT_ATTR_RDONLY); break;
  case MOUNT_WRITE: mount->tree = copy_tree(mount->source, SAFE); break;
  /* Read-only stops a chmod of the host's node, and does not stop a write to the device. */
  case MOUNT_DEVICE:
    mount->tree = copy_tree(mount->source, MOUNT_ATTR_NOSUID | MOUNT_ATTR_RDONLY);
    break;
  case MOUNT_SCRATCH: mount->tree = new_tree("tmpfs", "mode", "1777", SAFE); break;
  case MOUNT_TERMINALS:
    mount->tree = new_tree("devpts", "ptmxmode", "666", MOUNT_ATTR_NOSUID);
    break;
  case MOUNT_PROC:
    /* Read-only, because uid 0 needs no capability to write much of /proc/sys. */
    mount->tree = new_tree("proc", NULL, NULL, SAFE | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY);
    return mount->tree >= 0 || problem_refused(problem, "mount /proc in a user namespace");
  default: return true;
  }
  return mount->tree >= 0 || problem_set(problem, "mount", mount->target);
}

static bool change_root(int root) {
  return move_mount(root, "", AT_FDCWD, "/", MOVE_MOUNT_F_EMPTY_PATH) == 0 && fchdir(root) == 0 &&
         syscall(SYS_pivot_root, ".", ".") == 0 && umount2(".", MNT_DETACH) == 0 && chdir("/") == 0;
}

/* Opens the folder that holds `path`, making what is missing. Inside a cover, it cannot be listed.
 */
static int open_parent(const char *path, const char **name) {
  int folder = open("/", O_PATH | O_CLOEXEC);
  slice_t rest = slice_skip(slice_of(path), 1);
  while (folder >= 0 && memchr(rest.data, '/', rest.size)) {
    char part[NAME_MAX + 1];
    struct stat status;
    slice_t text = slice_cut(&rest, '/');
    snprintf(part, sizeof part, "%.*s", SLICE_ARGS(text));
    SCOPED_FD parent = folder;
    if (fstat(parent, &status) == 0)
      mkdirat(parent, part, (status.st_mode & 0777) == SEARCH_ONLY ? SEARCH_ONLY : 0755);
    folder = openat(parent, part, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
  }
  *name = rest.data;
  return folder;
}

static bool attach(int tree, int place) {
  return tree >= 0 &&
         move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) == 0;
}

static bool hide(mount_t *mount) {
  struct stat status;
  SCOPED_FD place = file_open_exactly(mount->target, O_PATH);
  if (place < 0 || fstat(place, &status)) return false;
  if (S_ISDIR(status.st_mode))
    return attach(mount->tree = new_tree("tmpfs", "mode", "111", SAFE), place);
  if (mknod(EMPTY_FILE, S_IFREG, 0)) return false;
  return attach(mount->tree = copy_tree(EMPTY_FILE, SAFE), place) && unlink(EMPTY_FILE) == 0;
}

static bool place_mount(mount_t *mount) {
  if (mount->kind == MOUNT_HIDE) return hide(mount);
  const char *name;
  struct stat status;
  SCOPED_FD folder = open_parent(mount->target, &name);
  if (folder < 0) return false;
  if (mount->kind == MOUNT_LINK) return symlinkat(mount->source, folder, name) == 0;
  if (fstat(mount->tree, &status)) return false;
  /* If it is there already, or cannot be made, opening it tells. */
  (void)!(S_ISDIR(status.st_mode) ? mkdirat(folder, name, 0755)
                                  : mknodat(folder, name, S_IFREG | 0644, 0));
  SCOPED_FD place = file_open_exactly(mount->target, O_PATH);
  return place >= 0 && attach(mount->tree, place);
}

bool namespaces_build_root(mount_t *mounts, size_t count, problem_t *problem) {
  SCOPED_FD root = mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL)
                       ? -1
                       : new_tree("tmpfs", "mode", "755", SAFE);
  if (root < 0 || !restrict_tree(root, SAFE, 0))
    return problem_refused(problem, "mount in a user namespace");
  for (size_t i = 0; i < count; i++)
    if (!prepare(&mounts[i], problem)) return false;
  if (!change_root(root)) return problem_refused(problem, "change the root in a user namespace");
  mode_t mask = umask(0);
  for (size_t i = 0; i < count; i++)
    if (!place_mount(&mounts[i])) return problem_set(problem, "mount", mounts[i].target);
  umask(mask);
  /* Covers and the root were writable only so that places could be made in them. */
  for (size_t i = 0; i < count; i++) {
    SCOPED_FD tree = mounts[i].tree;
    if (mounts[i].kind == MOUNT_HIDE && !restrict_tree(tree, MOUNT_ATTR_RDONLY, 0))
      return problem_set(problem, "hide", mounts[i].target);
  }
  return restrict_tree(root, MOUNT_ATTR_RDONLY, 0) || problem_set(problem, "seal the root", NULL);
}
