/* The sanitizers' settings, linked into every sanitized program. The names are theirs. */

#ifndef REPORTS
#define REPORTS "."
#endif

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
const char *__asan_default_options(void);
const char *__ubsan_default_options(void);

/* busted forks for every process, which a full-sized quarantine makes slow. */
const char *__asan_default_options(void) {
  return "log_path='" REPORTS "/report':quarantine_size_mb=32"
         ":handle_abort=1:detect_stack_use_after_return=1";
}

const char *__ubsan_default_options(void) {
  return "log_path='" REPORTS "/report':print_stacktrace=1";
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
