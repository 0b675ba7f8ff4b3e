/* refuse clone|mount COMMAND...: runs a command on a host that refuses user namespaces, either at
 * once, as Docker does, or only when they are used, as Ubuntu does. Root keeps its capabilities. */
#include <errno.h>
#include <sched.h>
#include <seccomp.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 3) return 2;
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  int error = strcmp(argv[1], "clone") == 0
                  ? seccomp_rule_add(filter, SCMP_ACT_ERRNO(EPERM), SCMP_SYS(clone), 1,
                                     SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_NEWUSER, CLONE_NEWUSER))
                  : seccomp_rule_add(filter, SCMP_ACT_ERRNO(EACCES), SCMP_SYS(mount), 0);
  if (error || seccomp_attr_set(filter, SCMP_FLTATR_CTL_NNP, geteuid() != 0) ||
      seccomp_load(filter))
    return 2;
  execvp(argv[2], argv + 2);
  return 127;
}
