/* The plan is a list of NUL-terminated words: a key, then its values.
 *
 *   arg WORD    env NAME=VALUE    cwd PATH    grace MS    timeout MS    terminal
 *   tier namespaces|landlock      abi N       door PORT
 *   mount KIND SOURCE TARGET      grant KIND PATH */
#include "main/launcher.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/arena.h"
#include "base/file.h"
#include "base/log.h"
#include "confine/broker.h"
#include "confine/landlock.h"
#include "confine/namespaces.h"
#include "confine/privileges.h"
#include "proc/control.h"
#include "proc/keeper.h"

#define FAILED 125

#define APPEND(plan, list, count, item)                                                            \
  ((list) = arena_grow(&(plan)->arena, (void *)(list), (count), sizeof *(list)),                   \
   (list)[(count)++] = (item))

typedef enum { TIER_NONE, TIER_NAMESPACES, TIER_LANDLOCK } tier_t;

typedef struct {
  arena_t arena;
  slice_t words;
  keeper_spec_t keeper;
  size_t arg_count, env_count;
  tier_t tier;
  int abi;
  grant_t *grants;
  mount_t *mounts;
  uint16_t *doors;
  size_t grant_count, mount_count, door_count;
  problem_t problem;
} plan_t;

static _Noreturn void fail(const problem_t *problem) {
  if (!control_send(KEEPER_CONTROL_FD, CONTROL_FAILED, problem->host_refuses, problem->text, -1))
    log_line("%s", problem->text);
  _exit(FAILED);
}

static _Noreturn void fail_to_read(void) {
  fail(&(problem_t){.text = "bridge-guest cannot read its plan; is it of this release?"});
}

static char *next_word(plan_t *plan) {
  if (plan->words.size == 0) fail_to_read();
  return (char *)slice_cut(&plan->words, '\0').data;
}

static int64_t next_count(plan_t *plan) { return slice_to_count(slice_of(next_word(plan))); }

static int next_choice(plan_t *plan, const char *const *names) {
  const char *word = next_word(plan);
  for (int i = 0; names[i]; i++)
    if (strcmp(names[i], word) == 0) return i;
  fail_to_read();
}

static void read_step(plan_t *plan) {
  enum { ARG, ENV, CWD, GRACE, TIMEOUT, TERMINAL, TIER, ABI, DOOR, MOUNT, GRANT };
  static const char *const keys[] = {"arg",  "env", "cwd",  "grace", "timeout", "terminal",
                                     "tier", "abi", "door", "mount", "grant",   NULL};
  static const char *const tiers[] = {"none", "namespaces", "landlock", NULL};
  mount_t mount = {0};
  grant_t grant;
  switch (next_choice(plan, keys)) {
  case ARG: APPEND(plan, plan->keeper.argv, plan->arg_count, next_word(plan)); break;
  case ENV: APPEND(plan, plan->keeper.env, plan->env_count, next_word(plan)); break;
  case CWD: plan->keeper.cwd = next_word(plan); break;
  case GRACE: plan->keeper.grace_ms = next_count(plan); break;
  case TIMEOUT: plan->keeper.timeout_ms = next_count(plan); break;
  case TERMINAL: plan->keeper.has_terminal = true; break;
  case TIER: plan->tier = (tier_t)next_choice(plan, tiers); break;
  case ABI: plan->abi = (int)next_count(plan); break;
  case DOOR: APPEND(plan, plan->doors, plan->door_count, (uint16_t)next_count(plan)); break;
  case MOUNT:
    mount.kind = (mount_kind_t)next_choice(plan, mount_names);
    mount.source = next_word(plan);
    mount.target = next_word(plan);
    APPEND(plan, plan->mounts, plan->mount_count, mount);
    break;
  default:
    grant.kind = (grant_kind_t)next_choice(plan, grant_names);
    grant.path = next_word(plan);
    APPEND(plan, plan->grants, plan->grant_count, grant);
  }
}

static void read_plan(plan_t *plan) {
  SCOPED_FD fd = KEEPER_PLAN_FD;
  off_t size = lseek(fd, 0, SEEK_END);
  const char *words =
      size > 0 ? mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
  if (words == MAP_FAILED || words[size - 1] != '\0') fail_to_read();
  for (plan->words = (slice_t){words, (size_t)size}; plan->words.size;) read_step(plan);
  if (!plan->arg_count || !plan->keeper.cwd) fail_to_read();
  APPEND(plan, plan->keeper.argv, plan->arg_count, NULL);
  APPEND(plan, plan->keeper.env, plan->env_count, NULL);
}

/* A socket stays in the namespace where it was made, so bridge can serve it from outside. */
static bool open_door(uint16_t port, problem_t *problem) {
  struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  SCOPED_FD fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  return (fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0 &&
          listen(fd, SOMAXCONN) == 0 &&
          control_send(KEEPER_CONTROL_FD, CONTROL_DESCRIPTOR, port, NULL, fd)) ||
         problem_set(problem, "open a door in the sandbox", NULL);
}

static bool furnish_namespaces(plan_t *plan) {
  if (plan->problem.text[0] ||
      !namespaces_build_root(plan->mounts, plan->mount_count, &plan->problem))
    return false;
  for (size_t i = 0; i < plan->door_count; i++)
    if (!open_door(plan->doors[i], &plan->problem)) return false;
  return true;
}

static const char *confine(void *context, int *watched) {
  plan_t *plan = context;
  bool on_host = plan->tier == TIER_LANDLOCK;
  landlock_spec_t landlock = {plan->abi, plan->grants, plan->grant_count, .isolates = true,
                              .denies_tcp = on_host};
  bool done = ((!on_host && !plan->abi) || landlock_apply(&landlock, &plan->problem)) &&
              privileges_drop(0, &plan->problem) &&
              privileges_filter(on_host ? watched : NULL, &plan->problem);
  return done ? NULL : plan->problem.text;
}

static void serve_broker(void *context, int watched) {
  const plan_t *plan = context;
  broker_serve(watched, plan->doors, plan->door_count);
}

void launcher_run(void) {
  static plan_t plan;
  read_plan(&plan);
  plan.keeper.context = &plan;
  plan.keeper.confine = plan.tier == TIER_NONE ? NULL : confine;
  plan.keeper.on_watched = serve_broker;
  keeper_prepare();
  pid_t keeper = plan.tier == TIER_NAMESPACES ? namespaces_enter(&plan.problem) : fork();
  if (keeper < 0 && plan.tier != TIER_NAMESPACES)
    problem_set(&plan.problem, "start a process", NULL);
  if (keeper < 0) fail(&plan.problem);
  if (keeper > 0) keeper_guard(keeper);
  if (plan.tier == TIER_NAMESPACES && !furnish_namespaces(&plan)) fail(&plan.problem);
  if (plan.tier != TIER_NONE)
    prctl(PR_SET_DUMPABLE, 0); /* so that /proc does not lead into the keeper */
  keeper_run(&plan.keeper);
}
