export const MAX_CONNECTIONS = 256;
/** A connection is backed up once this much of what the sandbox sent is waiting. */
export const BACKLOG_BYTES = 128 * 1024;
/** Behind each one, SSH holds up to 4 MiB more in the controller. */
export const MAX_BACKED_UP_CONNECTIONS = 32;
/** Hosts with a tcp or postgres rule, in one phase. */
export const MAX_STREAM_HOSTS = 64;
export const MAX_STREAMS_PER_CONNECTION = 128;
/** Over all connections, with HTTP/2 streams and pipelined requests. */
export const MAX_OPEN_REQUESTS = 384;
/** Of those; more wait their turn. Each has a TLS connection at both ends, which costs about 300 KiB while its reply flows. */
export const MAX_OPEN_HTTP1_REQUESTS = 128;
/** With more than this many open, garbage is collected each time that so many bytes have come down. */
export const CROWDED_REQUESTS = 48;
export const SWEEP_EVERY_BYTES = 3 * 1024 * 1024;
export const MAX_HEADER_BYTES = 64 * 1024;
export const MAX_HEADER_COUNT = 256;
/** The oldest is dropped, so that made-up names cannot lock out an allowed one. */
export const MAX_CERTIFICATES = 512;
/** Hosts to which idle connections are kept. */
export const MAX_POOLED_ORIGINS = 64;
/** The most that go to the supervisor in one message. */
export const BATCH_EVENTS = 64;
export const MAX_JOURNALLED_CHARACTERS = 1024;
/** A longer WebSocket frame or gRPC message is scrubbed in slices of this size. */
export const MAX_SLICE_BYTES = 256 * 1024;
/** How far an HTTP/2 host may run ahead of a slow client, on each stream. */
export const UPSTREAM_WINDOW_BYTES = 1024 * 1024;
/** A call gets the widest window that has a place free, which bounds the memory that stalled calls hold. */
export const WINDOW_TIERS = [
  { calls: 4, windowBytes: UPSTREAM_WINDOW_BYTES },
  { calls: 44, windowBytes: 128 * 1024 },
] as const;
export const NARROW_WINDOW_BYTES = 16 * 1024;

/** Of a body or a statement that a person is asked about. */
export const MAX_HELD_BYTES = 64 * 1024;

export const MAX_STATEMENT_BYTES = 1024 * 1024;
export const STATEMENT_PART_CHARACTERS = 8192;
/** For messages that hold neither SQL nor data. It is PostgreSQL's own limit. */
export const MAX_SMALL_MESSAGE_BYTES = 10_000;
export const MAX_SCRAM_ITERATIONS = 1_000_000;

export const PENDING_AFTER_MS = 1000;
/** For resolving, dialling and the TLS handshake together. */
export const CONNECT_TIMEOUT_MS = 10_000;
export const LOGIN_TIMEOUT_MS = 30_000;
/** Behind a proxy the local resolver may never answer. */
export const LOOKUP_BESIDE_PROXY_MS = 1000;
export const FLOW_EVERY_MS = 10_000;
/** RFC 8305's head start for each address. */
export const NEXT_ADDRESS_AFTER_MS = 250;
export const IDLE_UPSTREAM_MS = 4000;
/** A client that has gone looks like one that has only closed its sending half, until something is written to it. */
export const HALF_CLOSED_SILENCE_MS = 5000;
