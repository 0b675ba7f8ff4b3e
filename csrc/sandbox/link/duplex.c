#include "sandbox/link/duplex.h"

#include <unistd.h>

#include "core/base/bounds.h"
#include "core/base/file.h"
#include "core/base/marker.h"
#include "core/base/memory.h"

/* So much may arrive before the peer is told, which lets it forget those bytes. */
#define REPORT_STEP (LINK_WINDOW_BYTES / 4)

static void send_outbox(task_t *task) {
  duplex_t *duplex = CONTAINER_OF(task, duplex_t, send_task);
  link_t *link = duplex->link;
  if (link->failure) {
    stream_close(duplex->output); /* which is how the peer hears of it */
    duplex->output = NULL;
  }
  if (!duplex->output || duplex->marker || duplex->output->pending_writes) return;
  duplex->sent = size_max(duplex->sent, link->acknowledged);
  slice_t unsent = slice_skip(buffer_slice(&link->outbox), duplex->sent - link->acknowledged);
  /* A failed write is left to the input, whose end comes after the peer's last words. */
  if (unsent.size) stream_write(duplex->output, unsent, NULL);
  duplex->sent += unsent.size;
}

static void schedule_send(void *owner) {
  duplex_t *duplex = owner;
  task_schedule(duplex->link->loop, &duplex->send_task);
}

static void close_ends(duplex_t *duplex) {
  pinger_stop(&duplex->pinger);
  stream_close(duplex->input);
  stream_close(duplex->output);
  duplex->input = duplex->output = NULL;
  file_close(&duplex->tether);
}

void duplex_interrupt(duplex_t *duplex, const char *reason) {
  link_interrupt(duplex->link, reason);
  /* After a failure the tether stays, so that the command's end means that all is cleaned up. */
  if (!duplex->link->failure) close_ends(duplex);
}

static void send_ping(duplex_t *duplex) {
  duplex->reported = duplex->link->received;
  link_send_ping(duplex->link);
}

static void on_ping_due(pinger_t *pinger, unsigned unanswered) {
  duplex_t *duplex = CONTAINER_OF(pinger, duplex_t, pinger);
  link_t *link = duplex->link;
  if (unanswered >= (link->is_patient ? LINK_PATIENCE_MS / PING_INTERVAL_MS : MAX_SILENT_PINGS))
    duplex_interrupt(duplex, "it has been silent for 20 s");
  send_ping(duplex);
  if (link->failure) pinger_stop(pinger);
}

static void look_for_marker(duplex_t *duplex, slice_t bytes) {
  slice_t marker = slice_of(duplex->marker);
  buffer_append(&duplex->noise, bytes);
  marker_result_t result = marker_skip_to(&duplex->noise, &duplex->searched, marker);
  loop_wake(duplex->link->loop); /* the noise may say why no marker will come */
  if (result == MARKER_TOO_LATE)
    link_fail(duplex->link, "it printed more than 256 KiB before the guest started");
  if (result != MARKER_FOUND) return;
  free(duplex->marker);
  duplex->marker = NULL;
  pinger_start(&duplex->pinger, duplex->link->loop, on_ping_due);
  schedule_send(duplex);
  link_receive(duplex->link, slice_skip(buffer_slice(&duplex->noise), marker.size));
}

static void on_data(void *owner, slice_t bytes) {
  duplex_t *duplex = owner;
  pinger_note_input(&duplex->pinger);
  link_note_peer(duplex->link, PING_INTERVAL_MS);
  if (!duplex->marker)
    link_receive(duplex->link, bytes);
  else if (!duplex->link->failure)
    look_for_marker(duplex, bytes);
  if (duplex->link->received - duplex->reported >= REPORT_STEP) send_ping(duplex);
}

static void on_end(void *owner, int error) {
  (void)error;
  duplex_t *duplex = owner;
  link_t *link = duplex->link;
  duplex->has_ended = !link->failure && !link->resume_ms;
  duplex_interrupt(duplex,
                   link->inbox.size && !link->has_message ? "it ended inside a frame" : "it ended");
}

static void on_flushed(void *duplex, int error) {
  (void)error;
  schedule_send(duplex);
}

static stream_t *open_end(duplex_t *duplex, int fd) {
  static const stream_events_t events = {on_data, on_end, on_flushed};
  stream_t *stream = NULL;
  if (stream_open(duplex->link->loop, fd, &stream) == 0) {
    stream_own(stream, &events, duplex);
    return stream;
  }
  close(fd);
  link_fail(duplex->link, "it is not a pipe or a socket");
  return NULL;
}

static void open_ends(duplex_t *duplex, duplex_ends_t ends, slice_t first) {
  duplex->tether = ends.tether;
  if (!duplex->marker) pinger_start(&duplex->pinger, duplex->link->loop, on_ping_due);
  if ((duplex->input = open_end(duplex, ends.input))) stream_set_reading(duplex->input, true);
  duplex->output = open_end(duplex, ends.output);
  if (!duplex->link->failure && first.size) stream_write(duplex->output, first, NULL);
}

duplex_t *duplex_new(link_t *link, duplex_ends_t ends, slice_t first, const char *marker) {
  duplex_t *duplex = NEW(duplex_t);
  *duplex = (duplex_t){.link = link, .send_task.run = send_outbox};
  link->carrier = (carrier_t){duplex, schedule_send};
  if (marker) duplex->marker = memory_copy(slice_of(marker));
  open_ends(duplex, ends, first);
  return duplex;
}

bool duplex_resume(duplex_t *duplex, duplex_ends_t ends, slice_t first, uint64_t received) {
  link_t *link = duplex->link;
  if (link->failure || received < link->acknowledged ||
      received > link->acknowledged + link->outbox.size)
    return false;
  close_ends(duplex);
  link_acknowledge(link, received);
  link_note_peer(link, PING_INTERVAL_MS);
  duplex->sent = received;
  open_ends(duplex, ends, first);
  schedule_send(duplex);
  return true;
}

void duplex_close(duplex_t *duplex) {
  duplex->link->carrier = (carrier_t){0};
  task_cancel(&duplex->send_task);
  close_ends(duplex);
  buffer_free(&duplex->noise);
  free(duplex->marker);
  free(duplex);
}
