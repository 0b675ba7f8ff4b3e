#include "core/policy/mask.h"

#include <ctype.h>

#include "core/base/buffer.h"
#include "core/base/json_text.h"

/* The most that is held back is rounded up to this, so that it does not show a secret's length. */
#define HOLD_STEP_BYTES 256

/* Of keys, base64 and JWTs, and of their escapes. */
static bool is_word_byte(char byte) {
  return isalnum((unsigned char)byte) || (byte && strchr("-._~+/=:%\\", byte));
}

static bool may_be_in_secret(const mask_t *mask, char byte) {
  return mask->spans_words ? byte != '\n' && byte != '\r' : is_word_byte(byte);
}

/* Longest first, or a secret that contains another would be masked only in part. */
static void add_text(mask_t *mask, arena_t *arena, slice_t text) {
  size_t at = mask->count;
  if (slice_is_among(text, mask->texts, mask->count)) return;
  for (size_t i = 0; i < text.size; i++) mask->spans_words |= !is_word_byte(text.data[i]);
  mask->texts = arena_grow(arena, mask->texts, mask->count++, sizeof(slice_t));
  for (; at > 0 && mask->texts[at - 1].size < text.size; at--)
    mask->texts[at] = mask->texts[at - 1];
  mask->texts[at] = arena_copy(arena, text);
}

/* How some library escapes a byte. */
typedef struct {
  enum { IN_JSON, IN_URL, IN_FORM } place;
  enum { AS_IT_IS, LOWER_HEX, UPPER_HEX } code;
  const char *prefix;
  const char *bytes; /* that it escapes too in JSON, or does not escape in a URL */
} spelling_t;

static const spelling_t spellings[] = {
    {IN_JSON, AS_IT_IS, "", ""},
    {IN_JSON, AS_IT_IS, "\\", "/"},            /* PHP */
    {IN_JSON, LOWER_HEX, "\\u00", "<>&"},      /* Go and Rails */
    {IN_JSON, LOWER_HEX, "\\u00", "<>&'="},    /* Gson */
    {IN_JSON, UPPER_HEX, "\\u00", "<>&'+\"`"}, /* .NET */
    {IN_URL, UPPER_HEX, "%", ""},
    {IN_URL, LOWER_HEX, "%", ""},
    {IN_URL, UPPER_HEX, "%", "/"},     /* Python */
    {IN_URL, UPPER_HEX, "%", "!'()*"}, /* JavaScript */
    {IN_URL, UPPER_HEX, "%25", ""},    /* inside another URL */
    {IN_FORM, UPPER_HEX, "%", ""},
};

static void spell(buffer_t *out, const spelling_t *spelling, char byte) {
  bool is_listed = strchr(spelling->bytes, byte) != NULL;
  bool is_unreserved = isalnum((unsigned char)byte) || strchr("-._~", byte);
  if (spelling->place == IN_FORM && byte == ' ')
    buffer_append(out, SLICE("+"));
  else if (spelling->place == IN_JSON ? is_listed : !is_listed && !is_unreserved)
    buffer_format(out,
                  spelling->code == AS_IT_IS    ? "%s%c"
                  : spelling->code == LOWER_HEX ? "%s%02x"
                                                : "%s%02X",
                  spelling->prefix, (unsigned char)byte);
  else
    json_escape(out, (slice_t){&byte, 1}, JSON_VALID_UTF8);
}

void mask_add(mask_t *mask, arena_t *arena, slice_t secret) {
  add_text(mask, arena, secret);
  for (size_t i = 0; i < COUNT_OF(spellings); i++) {
    buffer_t text = {0};
    buffer_reserve(&text, 6 * secret.size + 1); /* never moved, so no stray copy is left */
    for (size_t at = 0; at < secret.size; at++) spell(&text, &spellings[i], secret.data[at]);
    add_text(mask, arena, buffer_slice(&text));
    explicit_bzero(text.data, text.size);
    buffer_free(&text);
  }
}

/* Masks the secrets that start before `end`. */
static void apply_until(const mask_t *mask, char *bytes, size_t size, size_t end) {
  for (size_t i = 0; i < mask->count; i++) {
    slice_t text = mask->texts[i];
    for (size_t at = 0; size - at >= text.size;) {
      char *found = memmem(bytes + at, size - at, text.data, text.size);
      if (!found || found >= bytes + end) break;
      memset(found, '*', text.size);
      at = (size_t)(found - bytes) + text.size;
    }
  }
}

void mask_apply(const mask_t *mask, char *bytes, size_t size) {
  apply_until(mask, bytes, size, size);
}

/* What is held stays as it came: a secret in it may turn out to be part of a longer one. */
size_t mask_stream(const mask_t *mask, char *bytes, size_t size) {
  size_t longest = mask->count ? mask->texts[0].size : 0;
  size_t most = size_min(size, (longest + HOLD_STEP_BYTES - 1) / HOLD_STEP_BYTES * HOLD_STEP_BYTES);
  size_t held = 0;
  while (held < most && may_be_in_secret(mask, bytes[size - 1 - held])) held++;
  apply_until(mask, bytes, size, size - held);
  return size - held;
}

void mask_wipe(mask_t *mask) {
  for (size_t i = 0; i < mask->count; i++)
    explicit_bzero((char *)mask->texts[i].data, mask->texts[i].size);
  mask->count = 0;
}
