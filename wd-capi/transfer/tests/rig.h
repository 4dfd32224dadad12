/* Two connected peers in one process, with small chunks. */
#ifndef RIG_H
#define RIG_H

#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <wd_transfer.h>

#include "../../tests/check.h"

#define CHUNK 4096

#define GIVES(expected, ...) \
	do { \
		int status_ = (__VA_ARGS__); \
		if (status_ != (expected)) \
			fprintf(stderr, "got %d: %s\n", status_, wdt_error()); \
		CHECK(status_ == (expected)); \
	} while (0)
#define OK(...) GIVES(WDT_OK, __VA_ARGS__)

struct pair {
	wdt_network network;
	wdt_peer a, b;
	char uri[301];
};

struct block {
	unsigned char *bytes;
	struct wdt_span span;
};

static inline void *call(void *argument)
{
	struct pair *pair = argument;

	OK(wdt_connect(pair->network, pair->uri, &pair->a));
	return NULL;
}

static inline const char *shm_uri(void)
{
	static char uri[64];
	static int count;

	snprintf(uri, sizeof uri, "shm://c-test-%d-%d", (int)getpid(), count++);
	return uri;
}

static inline struct pair open_pair_with(const char *uri, size_t chunk_size)
{
	struct wdt_options options = WDT_OPTIONS_INIT;
	struct pair pair;
	wdt_listener listener;
	pthread_t caller;

	options.chunk_size = chunk_size;
	options.window = 4 * chunk_size;
	OK(wdt_open(&options, &pair.network));
	OK(wdt_listen(pair.network, uri, &listener));
	OK(wdt_listener_uri(listener, pair.uri, sizeof pair.uri));
	CHECK(pthread_create(&caller, NULL, call, &pair) == 0);
	OK(wdt_accept(listener, 60000, &pair.b));
	CHECK(pthread_join(caller, NULL) == 0);
	OK(wdt_close(listener));
	return pair;
}

static inline struct pair open_pair(const char *uri)
{
	return open_pair_with(uri, CHUNK);
}

static inline void close_pair(struct pair pair)
{
	OK(wdt_close(pair.a));
	OK(wdt_close(pair.b));
	OK(wdt_close(pair.network));
}

/* Exactly `length` bytes of the heap, so that the sanitizer sees any access beyond them. */
static inline struct block new_block(size_t length, unsigned seed)
{
	struct block block = { calloc(length ? length : 1, 1), { 0, 0, length } };

	for (size_t at = 0; seed && at < length; at++)
		block.bytes[at] = rand_r(&seed) >> 8 & 0x1f;
	OK(wdt_register(block.bytes, length, &block.span.memory));
	return block;
}

static inline void free_block(struct block block)
{
	OK(wdt_unregister(block.span.memory));
	free(block.bytes);
}

#endif
