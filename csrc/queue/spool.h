/* The queue's folders, which the sandbox can change at any moment. So each operation opens its
 * folder afresh, follows no symbolic link on the way, and names files only relative to it.
 * All of this blocks, and runs on the worker's thread. Errors are negative errno values. */
#pragma once

#include <limits.h>

#include "queue/envelope.h"

#define JSON_SUFFIX ".json"
#define LOCK_SUFFIX ".lock"
#define TERMS_FILE "host.json"

typedef enum {
  SPOOL_ROOT,
  SPOOL_REQUESTS,
  SPOOL_RESPONSES,
  SPOOL_LOGS,
  SPOOL_FOLDERS
} spool_folder_t;

typedef struct {
  char *paths[SPOOL_FOLDERS];
} spool_t;

typedef struct {
  const char *name;
  size_t size;
  int64_t age_ms;
} spool_file_t;

/* The regular files that end in JSON_SUFFIX, in name order. */
typedef struct {
  arena_t arena;
  spool_file_t *files;
  size_t count;
  size_t scanned; /* entries of any kind */
  bool partial;   /* a name that is not listed may still be there */
} listing_t;

void spool_init(spool_t *spool, const char *path);
void spool_free(spool_t *spool);

/* Returns a descriptor. A missing folder is made, and anything else in its place is removed. */
int spool_open(const spool_t *spool, spool_folder_t folder);

int spool_list(int folder, listing_t *listing);

/* Writes a temporary file and renames it. `renaming` is set once others may have seen the file. */
int spool_publish(int folder, const char *name, const outgoing_t *outgoing, bool replace,
                  bool *renaming);

/* Reads a file that a scan found with `size` bytes. -ESTALE if that has changed, -EBADMSG if it
 * is not an envelope, -ENOENT if it is gone or no longer a regular file. */
int spool_read(int folder, const char *name, size_t size, envelope_kind_t kind, size_t body_limit,
               envelope_t *envelope);

/* 0 if there is anything by that name. */
int spool_find(int folder, const char *name, size_t *size);

/* A file that is already gone is no error. */
int spool_remove(int folder, const char *name);

/* Whichever half creates a request's lock first owns the request: the host to send it, or the
 * gateway to withdraw it. -EEXIST for the other. A lock is removed only after its request. */
int spool_lock(int requests, const char *name);
int spool_unlock(int requests, const char *name);

/* Removes our temporary files that are older than `age_ms`, and locks that have no request. */
void spool_tidy(int folder, int64_t age_ms);
