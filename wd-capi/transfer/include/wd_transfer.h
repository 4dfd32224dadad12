/*
 * Chunked transfers between processes and machines.
 *
 *     cc program.c $(pkg-config --cflags --libs libwd_transfer)
 *
 * Every function may be called from any thread, and returns WDT_OK or a negative code. A null
 * pointer gives WDT_INVALID unless it is said to be optional. A handle that is closed, of another
 * kind or inherited by fork gives WDT_BAD_HANDLE. No handle is 0, and a call that fails sets the
 * handle that it would have made to 0.
 */
#ifndef WD_TRANSFER_H
#define WD_TRANSFER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t wdt_network, wdt_listener, wdt_peer, wdt_memory, wdt_transfer;

/* Later versions may add negative codes. */
enum wdt_status {
	WDT_OK = 0,
	WDT_PENDING = 1,      /* The wait's time has passed, and nothing has changed. */
	WDT_INVALID = -1,     /* An argument is null or out of range. */
	WDT_BAD_HANDLE = -2,
	WDT_BUSY = -3,        /* The memory is in use, or another call is waiting on the handle. */
	WDT_UNAVAILABLE = -4, /* The peer is absent, has refused us or has died. */
	WDT_CANCELLED = -5,   /* By either side, or the connection was closed. */
	WDT_TIMED_OUT = -6,
	WDT_CALLBACK = -7,    /* The receiver's callback has failed. */
	WDT_CORRUPT = -8,     /* A chunk was damaged on its way. */
	WDT_TOO_SMALL = -9,   /* The destination cannot hold the transfer. */
	WDT_LIMIT = -10,
	WDT_UNSUPPORTED = -11,
	WDT_IO = -12,
	WDT_WITHHELD = -13,   /* A link broke and may still use the spans. Never use them again. */
	WDT_INTERNAL = -14,
};

/* The cause of this thread's last negative code, in words. It lasts until the thread's next one. */
const char *wdt_error(void);

/* Connections */

#define WDT_PLAINTEXT 1u   /* Do not encrypt, on a trusted network. Both ends must agree. */
#define WDT_OTHER_USERS 2u /* Let shared memory reach other users. It needs a key. */

/* Zero in a field means its default. Start from WDT_OPTIONS_INIT. */
struct wdt_options {
	size_t size;          /* Of this struct, so that it can grow. */
	const char *key_file; /* Without one, only this user on this machine is admitted. */
	size_t chunk_size;    /* Of what this side sends: 4 KiB to 64 MiB, by default 2 MiB. */
	size_t window;        /* How far a transfer may run ahead of its callback: 16 MiB. */
	uint32_t peer_timeout_ms; /* For connecting, and for a silent peer: 8 seconds. */
	uint32_t flags;
};
#define WDT_OPTIONS_INIT { sizeof(struct wdt_options), NULL, 0, 0, 0, 0 }

/* Makes the settings and threads that a program's peers share. `options` is optional. */
int wdt_open(const struct wdt_options *options, wdt_network *network);

/* `uri` is shm://NAME, tcp://HOST:PORT or verbs://HOST:PORT. */
int wdt_listen(wdt_network network, const char *uri, wdt_listener *listener);

/* Writes its address, with the real port if it was asked for port 0. 301 bytes always suffice. */
int wdt_listener_uri(wdt_listener listener, char *uri, size_t size);

/* Waits for a peer, or gives WDT_PENDING. A negative timeout never passes. */
int wdt_accept(wdt_listener listener, int timeout_ms, wdt_peer *peer);

/* The listener must come to its wdt_accept within the peer timeout. */
int wdt_connect(wdt_network network, const char *uri, wdt_peer *peer);

/*
 * Closes a network, a listener or a peer. What came from a network or a listener stays open. A
 * peer's unfinished transfers fail, but each must still be waited for. Its exposures end, their
 * pulls fail, and the call waits until their memory is the program's again.
 */
int wdt_close(uint64_t handle);

/* Memory */

/* Registers the program's own memory. Memory that is only sent may be read-only. */
int wdt_register(void *address, size_t length, wdt_memory *memory);

/*
 * Allocates zeroed, registered memory. An unencrypted link sends it with one copy fewer. It takes
 * a file descriptor, so allocate few and divide them.
 */
int wdt_allocate(size_t length, void **address, wdt_memory *memory);

/*
 * Gives registered memory back to the program, or frees allocated memory. It gives WDT_BUSY while
 * an exposure, or a transfer that has not been waited for, names it, and for ever if a broken link
 * may still use it. Do not free it before WDT_OK.
 */
int wdt_unregister(wdt_memory memory);

/* A part of registered memory. The spans of one call count as laid end to end. */
struct wdt_span {
	wdt_memory memory;
	size_t offset, length;
};

/*
 * Transfers
 *
 * Until one is over, do not write its source, and touch its destination only to read the chunks
 * that have landed.
 */

#define WDT_CHECKSUMS 1u  /* Give each chunk a CRC-32C. */
#define WDT_COMPRESS 2u   /* Compress chunks with LZ4, which pays on a slow link. */
#define WDT_URGENT 4u     /* Overtake other transfers. */
#define WDT_BACKGROUND 8u /* Give way to them. */

struct wdt_chunk {
	uint64_t key;
	uint64_t index;  /* From 0. */
	uint64_t offset; /* From the start of the transfer. */
	uint64_t length; /* The last may be empty. */
	int is_last;
};

/*
 * Is called for each chunk that has landed, in order and one at a time, while later ones arrive.
 * It runs on the thread that waits for the transfer, or on a worker while none does, and never after
 * that wait has ended the transfer. Any result but 0 fails the transfer on both sides. It may call
 * any function here, except one that waits for the end of its own transfer, on either side.
 */
typedef int (*wdt_callback)(const struct wdt_chunk *chunk, void *context);

/*
 * A send and a receive with equal keys match, whichever comes first. The send succeeds once the
 * receiver has every byte and its callbacks have succeeded. It may be shorter than the destination.
 * `callback` is optional.
 */
int wdt_send(wdt_peer peer, uint64_t key, const struct wdt_span *spans, size_t count,
	     uint32_t flags, wdt_transfer *transfer);
int wdt_receive(wdt_peer peer, uint64_t key, const struct wdt_span *spans, size_t count,
		wdt_callback callback, void *context, wdt_transfer *transfer);

/* Lets the peer pull from the spans any number of times. `flags` are those of a send. */
int wdt_expose(wdt_peer peer, uint64_t key, const struct wdt_span *spans, size_t count,
	       uint32_t flags);

/* Ends an exposure, and waits for the pulls that have begun. */
int wdt_withdraw(wdt_peer peer, uint64_t key);

struct wdt_range {
	uint64_t offset, length;
};

/* As the length of a pull's only range: all that follows its offset. */
#define WDT_TO_END UINT64_MAX

/* Fetches up to 65536 ranges of an exposure as one transfer. */
int wdt_pull(wdt_peer peer, uint64_t key, const struct wdt_range *ranges, size_t range_count,
	     const struct wdt_span *spans, size_t count, wdt_callback callback, void *context,
	     wdt_transfer *transfer);

/*
 * Waits for the end, frees the handle and returns the transfer's result. The memory is then the
 * program's again. `bytes` is optional, and gets the length of a transfer that has succeeded.
 * Every transfer must be waited for, also after wdt_cancel.
 */
int wdt_wait(wdt_transfer transfer, uint64_t *bytes);

/* The same, or WDT_PENDING, and then the transfer goes on. A negative timeout never passes. */
int wdt_wait_timeout(wdt_transfer transfer, int timeout_ms, uint64_t *bytes);

/* Fails it on both sides, unless it is too late. The wait tells which. */
int wdt_cancel(wdt_transfer transfer);

#ifdef __cplusplus
}
#endif

#endif
