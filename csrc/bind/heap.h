/* Memory for one Lua state. Lua makes thousands of small blocks as it starts, and always says how
 * large a block is, so those come from one region, with no header and no search. The region is of a
 * fixed size, which bounds what its free lists can waste; everything else is malloc's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { HEAP_GRAIN = 16, HEAP_LARGEST = 1024 };

typedef struct {
  char *start, *next, *ready, *end;           /* the pages before `ready` have been touched */
  void *spare[HEAP_LARGEST / HEAP_GRAIN + 1]; /* freed blocks, by their size in grains */
} heap_t;

/* Whether AddressSanitizer is present. It must see every block, so there is then no region. */
bool heap_is_watched(void);

void heap_open(heap_t *heap);

/* A lua_Alloc, whose context is the heap. It does not fail. */
void *heap_resize(void *context, void *block, size_t old_size, size_t new_size);

/* After lua_close. */
void heap_close(heap_t *heap);
