/* The namespaces of one launch, and the file system that it sees. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "confine/problem.h"

typedef enum {
  MOUNT_READ,
  MOUNT_WRITE,
  MOUNT_DEVICE,
  MOUNT_LINK,    /* a symbolic link whose text is `source` */
  MOUNT_SCRATCH, /* an empty, private, writable folder */
  MOUNT_HIDE,
  MOUNT_PROC,
  MOUNT_TERMINALS,
  MOUNT_KINDS,
} mount_kind_t;
extern const char *const mount_names[MOUNT_KINDS + 1];

typedef struct {
  mount_kind_t kind;
  const char *source, *target; /* absolute, with no symbolic link in them */
  int tree;                    /* for namespaces_build_root's own use */
} mount_t;

/* As fork. The child is pid 1 of new user, mount, pid, network, IPC and UTS namespaces, has the
 * same ids as its parent, and has its loopback up. If that fails in the child, it gets 0 and a
 * `problem` whose text is not empty. */
pid_t namespaces_enter(problem_t *problem);

/* Replaces the root with one that holds only `mounts`, which come outermost first. */
bool namespaces_build_root(mount_t *mounts, size_t count, problem_t *problem);
