#include "core/base/token.h"

#include <errno.h>
#include <unistd.h>

#include "core/base/base64.h"
#include "core/base/log.h"

void random_fill(void *bytes, size_t size) {
  if (getentropy(bytes, size) == 0) return;
  log_line("the system gives no random bytes: %s", strerror(errno));
  _exit(125);
}

void token_generate(char token[TOKEN_SIZE + 1]) {
  char bytes[TOKEN_SIZE / 4 * 3];
  buffer_t text = {0};
  random_fill(bytes, sizeof bytes);
  base64_encode(&text, (slice_t){bytes, sizeof bytes});
  for (size_t i = 0; i < TOKEN_SIZE; i++)
    token[i] = (char)(text.data[i] == '+' ? '-' : text.data[i] == '/' ? '_' : text.data[i]);
  token[TOKEN_SIZE] = '\0';
  buffer_free(&text);
}

bool token_equal(slice_t given, slice_t expected) {
  if (given.size != expected.size || expected.size == 0) return false;
  volatile uint64_t difference = 0;
  size_t at = 0;
  for (uint64_t words[2]; expected.size - at >= sizeof *words; at += sizeof *words) {
    memcpy(&words[0], given.data + at, sizeof *words);
    memcpy(&words[1], expected.data + at, sizeof *words);
    difference |= words[0] ^ words[1];
  }
  for (; at < expected.size; at++)
    difference |= (unsigned char)(given.data[at] ^ expected.data[at]);
  return difference == 0;
}
