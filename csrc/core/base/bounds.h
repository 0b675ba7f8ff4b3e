/* Every fixed limit and deadline. Change them together with docs/reference/limits.md. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* HTTP, on every transport */
#define MAX_HEAD_BYTES (16 * KIB)
#define MAX_HEADERS 128
#define MAX_DOOR_HOST_BYTES 260
#define MAX_PATH_SEGMENTS 128
#define MAX_SEGMENT_PARAMETERS 8
#define MAX_CHUNK_FRAMING_BYTES (16 * KIB)
#define MAX_CONNECTIONS 2048
#define SPARE_DESCRIPTORS 1024
#define MAX_EXCHANGES 4096
#define HEAD_DEADLINE_MS 10000
#define BODY_PAUSE_MS 30000
#define BODY_DEADLINE_MS 300000
#define WRITE_STALL_MS 30000
#define KEEP_ALIVE_MS 75000
#define LINGER_MS 10000

/* The byte budget */
#define BUDGET_BODIES 8
#define MAX_OVERDRAFT_BYTES (4 * MIB)
#define REQUEST_ROOM_WAIT_MS 900
#define REPLY_ROOM_WAIT_MS 4000
#define STREAM_BUFFER_BYTES (32 * KIB)
/* Up to this many open requests, a stream's buffers are sixteen times that. */
#define MAX_WIDE_STREAMS 8

/* Uploads */
#define MAX_UPLOAD_BYTES (65536 * (uint64_t)MIB)
#define MAX_HELD_UPLOAD_BYTES (64 * MIB)
#define UPLOAD_PREVIEW_BYTES (64 * KIB)
#define UPLOAD_BUFFER_BYTES (128 * KIB)
#define UPLOAD_ROOM_BYTES (512 * KIB)

/* WebSockets */
#define MAX_WEBSOCKETS 256

/* Stopping, and the nesting of deadlines */
#define DRAIN_MS 2000
#define FLUSH_MS 1000
#define GIVE_UP_MS 800
#define STEP_WAIT_MS 4000
#define GATEWAY_MARGIN_MS 5000

/* The ledger */
#define MAX_DOUBTS 262144
#define MAX_DOUBT_PATH_BYTES 512
#define MAX_RECEIPTS 1048576
#define MAX_GATEWAY_RECEIPTS 65536
#define MAX_RECEIPT_KEY_BYTES 255
#define MAX_QUEUED_NAMES 262144
#define RECEIPTS_AND_REPLIES_BYTES (15 * MIB)
#define RECEIPT_LIFETIME_MS 3600000
#define MAX_LEDGER_BACKLOG_BYTES (64 * MIB)
#define LEDGER_LOCK_WAIT_MS 2000
#define LEDGER_ANSWER_WAIT_MS 500
#define NOTICE_WAIT_MS 10000
#define NOTICE_INTERVAL_MS 20
#define MAX_NOTICES_BYTES (10 * KIB)
#define MAX_UNSENT_NOTICE_BYTES MIB
#define LATE_REPLY_MS 60000

/* The upstream */
#define CONNECT_MS 10000
#define MAX_ADDRESSES 64
#define NEXT_ADDRESS_MS 2000
#define MAX_IDLE_CONNECTIONS 1024
#define IDLE_CONNECTION_MS 30000
#define WRITE_REUSE_MS 500
#define TCP_KEEPALIVE_MS 30000

/* Tunnels */
#define MAX_TUNNELS 256
#define MAX_LOOKUPS 256
#define PROXIED_LOOKUP_MS 2000
#define TUNNEL_IDLE_MS 900000
#define MAX_TLS_OWN_BYTES (24 * KIB) /* the handshake and alerts of an intercepted connection */

/* Pings, on HTTP/2 and on a link */
#define PING_INTERVAL_MS 5000
#define MAX_SILENT_PINGS 4

/* HTTP/2 */
#define MAX_NOISE_BYTES (256 * KIB)
#define H2_GREETING_MS 10000
#define H2_MAX_STREAMS 1024
#define H2_MAX_PINGS 1000
#define H2_RESET_BURST 1000
#define H2_RESETS_PER_SECOND 33
#define H2_MAX_CONTINUATIONS 8
#define H2_MAX_UNSENT_FRAMES 8192

/* The queue */
#define QUEUE_MAX_OPEN 1024
#define QUEUE_MAX_SCANNED 8192
#define QUEUE_MAX_SCAN_MS 500
#define QUEUE_ABANDONED_FILE_MS 600000
#define QUEUE_RESCAN_MS 250
#define QUEUE_HOST_IDLE_RESCAN_MS 1000
#define QUEUE_GATEWAY_IDLE_RESCAN_MS 3000
#define QUEUE_MAX_BACKOFF_MS 5000
#define QUEUE_WATCHDOG_MS 20000
#define QUEUE_STALE_MARGIN_MS 2000

/* File I/O on a worker's thread */
#define JOB_DEADLINE_MS 10000
#define MAX_HUNG_JOBS 16

/* The link to a remote sandbox */
#define LINK_WINDOW_BYTES MIB
#define LINK_OUTBOX_BYTES (4 * MIB)
#define LINK_MAX_MESSAGE_BYTES (16 * MIB)
#define LINK_IDLE_MS 45000
#define LINK_PATIENCE_MS 3600000
#define LINK_KEY_BYTES 80
#define LINK_LATE_MS 3000 /* past the time when the peer should have been heard */
#define LINK_RECHECK_MS 1000

/* --metrics */
#define MAX_METRIC_ROUTES 1000
#define MAX_MONITORS 16
#define MONITOR_DEADLINE_MS 10000

/* The audit log and spans: what may wait for a slow disk or collector, each */
#define MAX_UNWRITTEN_BYTES (4 * MIB)

/* What `bridge watch` has yet to be sent */
#define MAX_FEED_BYTES MIB

/* The log, while a command has the terminal */
#define MAX_HELD_LOG_BYTES (64 * KIB)

/* A sandbox */
#define DEFAULT_PROCESSES 4096
#define SCRATCH_SHARE_OF_MEMORY "25%"
#define MAX_PORT_CONNECTIONS 256

/* A sandbox without namespaces, for each launch */
#define BROKER_SOCKETS 256      /* the newest, whose options last through bind and connect */
#define BROKER_SOCKET_FILES 512 /* UNIX sockets that are bound to a path at one time */
#define BROKER_WAIT_MS 1000

/* Policies */
#define MAX_SECRET_BYTES (16 * KIB)
#define MIN_MASKED_BYTES 8
#define SECRET_COMMAND_MS 20000
#define SECRET_RERUN_BURST 10
#define SECRET_RERUN_MS 1000
#define MAX_POLICY_FILE_BYTES (4 * MIB)
#define POLICY_MEMORY_BYTES (128 * MIB)
#define LOAD_INSTRUCTIONS 200000000
#define LOAD_CPU_MS 5000
#define HOOK_INSTRUCTIONS 10000000
#define HOOK_CPU_MS 500
#define HOOK_WAIT_MS 30000
#define HOOK_MEMORY_BODIES 16
#define MAX_HOOK_READS 100
#define MAX_JSON_DEPTH 64      /* of the queue's files too */
#define MAX_JSON_VALUES 500000 /* of a request, that a hook looks at */
#define MAX_JSON_REPLY_VALUES 2000000
#define MAX_WAITING_CHECKS 1024
#define MAX_STATE_BYTES (32 * MIB)
#define STATE_ENTRY_BYTES 96 /* what each key costs, besides its text and its value's */
