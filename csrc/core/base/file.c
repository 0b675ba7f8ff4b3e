#include "core/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/libc.h"

void file_close(int *fd) {
  if (*fd >= 0) close(*fd);
  *fd = -1;
}

int file_open_regular(int folder, const char *path, int flags, size_t *size) {
  int fd = openat(folder, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | flags);
  if (fd < 0) return -errno;
  struct stat status;
  int error = fstat(fd, &status) ? -errno : 0;
  if (!error && S_ISREG(status.st_mode)) {
    *size = (size_t)status.st_size;
    return fd;
  }
  close(fd);
  return error ? error : S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
}

int file_open_exactly(const char *path, int flags) {
  struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
  int fd = (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
  return fd < 0 ? -errno : fd;
}

int file_read(int folder, const char *path, int flags, size_t limit, buffer_t *out) {
  size_t size = 0, total = 0;
  SCOPED_FD fd = file_open_regular(folder, path, flags, &size);
  if (fd < 0) return fd;
  while (size <= limit && total <= limit) {
    /* One byte more than is expected, so that the end is found without growing the buffer. */
    size_t room = total <= size ? size - total + 1 : 4096;
    ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer_reserve(out, room), room));
    if (got <= 0) return got ? -errno : 0;
    out->size += (size_t)got;
    total += (size_t)got;
  }
  return -EFBIG;
}

int file_write_all(int fd, slice_t bytes) {
  while (bytes.size) {
    ssize_t written = TEMP_FAILURE_RETRY(write(fd, bytes.data, bytes.size));
    if (written < 0) return -errno;
    bytes = slice_skip(bytes, (size_t)written);
  }
  return 0;
}

int file_in_memory(slice_t bytes) {
  int fd = memfd_create("bridge", MFD_CLOEXEC);
  int error = fd < 0 ? -errno : file_write_all(fd, bytes);
  if (error) file_close(&fd);
  return error ? error : fd;
}

const char *file_error_text(int error) {
  return error == -EINVAL ? "Not a regular file" : strerror(-error);
}
