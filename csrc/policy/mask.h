/* Overwrites credentials that the API echoes. Lengths do not change, so ranges stay true. */
#pragma once

#include "base/arena.h"

typedef struct {
  slice_t *texts;
  size_t count;
} mask_t;

/* Adds a secret as it stands, and as JSON and URLs escape it. */
void mask_add(mask_t *mask, arena_t *arena, slice_t secret);

void mask_apply(const mask_t *mask, char *bytes, size_t size);

/* How many bytes at the end of a stream so far might be the start of a secret. */
size_t mask_undecided(const mask_t *mask, slice_t bytes);

/* Instead of mask_undecided, for a stream of lines. It holds back any text that could hide a
 * secret, so what is held tells the agent nothing about how a secret starts. */
size_t mask_unfinished_line(const mask_t *mask, slice_t bytes);

/* Erases the secrets from memory. */
void mask_wipe(mask_t *mask);
