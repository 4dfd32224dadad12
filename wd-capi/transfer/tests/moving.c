/* Bytes arrive whole and in their places, and callbacks see each chunk in order. */
#include "rig.h"

struct seen {
	const unsigned char *sent, *landed;
	uint64_t key, chunks, bytes;
	int has_last;
};

static int check_chunk(const struct wdt_chunk *chunk, void *context)
{
	struct seen *seen = context;

	CHECK(!seen->has_last && chunk->key == seen->key);
	CHECK(chunk->index == seen->chunks++ && chunk->offset == seen->bytes);
	CHECK(memcmp(seen->landed + chunk->offset, seen->sent + chunk->offset, chunk->length) == 0);
	seen->bytes += chunk->length;
	seen->has_last = chunk->is_last;
	return 0;
}

static void pushes(struct pair pair)
{
	const size_t edges[] = { 0, 1, CHUNK - 1, CHUNK, CHUNK + 1, 4 * CHUNK };
	const uint32_t priorities[] = { 0, WDT_URGENT, WDT_BACKGROUND };
	unsigned seed = 1;

	for (unsigned turn = 0; turn < 48; turn++) {
		size_t length = turn < 6 ? edges[turn] : (size_t)rand_r(&seed) % (30 * CHUNK);
		struct block src = new_block(length, turn + 1), dst = new_block(length, 0);
		struct seen seen = { src.bytes, dst.bytes, UINT64_MAX - turn, 0, 0, 0 };
		size_t cut = rand_r(&seed) % (length + 1);
		struct wdt_span halves[] = { { src.span.memory, 0, cut }, { src.span.memory, cut, length - cut } };
		uint32_t flags = (turn & (WDT_CHECKSUMS | WDT_COMPRESS)) | priorities[turn % 3];
		wdt_transfer sent, received;
		uint64_t bytes_sent, bytes_received;

		OK(wdt_send(pair.a, seen.key, halves, 2, flags, &sent));
		OK(wdt_receive(pair.b, seen.key, &dst.span, 1, check_chunk, &seen, &received));
		/* The send ends only after the callbacks, so a worker must run them. */
		OK(wdt_wait(sent, &bytes_sent));
		OK(wdt_wait_timeout(received, 60000, &bytes_received));
		CHECK(bytes_sent == length && bytes_received == length);
		CHECK(seen.has_last && seen.bytes == length);
		free_block(src);
		free_block(dst);
	}
}

static void pulls(struct pair pair)
{
	struct block dst = new_block(8 * CHUNK, 0);
	struct wdt_span store = { 0, CHUNK, 8 * CHUNK };
	struct wdt_range ranges[] = { { 5 * CHUNK, 2 * CHUNK }, { 7, 100 } };
	struct wdt_span places[] = { { dst.span.memory, 1000, 2 * CHUNK }, { dst.span.memory, 0, 100 } };
	wdt_transfer pulled;
	void *address;

	OK(wdt_allocate(9 * CHUNK, &address, &store.memory));
	unsigned char *bytes = (unsigned char *)address + CHUNK;
	for (size_t at = 0; at < store.length; at++)
		bytes[at] = at % 251 + 1;
	OK(wdt_expose(pair.a, 5, &store, 1, WDT_CHECKSUMS));
	GIVES(WDT_INVALID, wdt_expose(pair.a, 5, &store, 1, 0));

	OK(wdt_pull(pair.b, 5, ranges, 2, places, 2, NULL, NULL, &pulled));
	OK(wdt_wait(pulled, NULL));
	CHECK(memcmp(dst.bytes + 1000, bytes + 5 * CHUNK, 2 * CHUNK) == 0);
	CHECK(memcmp(dst.bytes, bytes + 7, 100) == 0 && dst.bytes[100] == 0 && dst.bytes[999] == 0);

	OK(wdt_pull(pair.b, 5, NULL, 0, NULL, 0, NULL, NULL, &pulled));
	OK(wdt_wait(pulled, NULL));
	OK(wdt_pull(pair.b, 5, &(struct wdt_range){ 0, WDT_TO_END }, 1, &dst.span, 1, NULL, NULL, &pulled));
	OK(wdt_wait(pulled, NULL));
	CHECK(memcmp(dst.bytes, bytes, 8 * CHUNK) == 0);

	ranges[0].length = UINT64_MAX - 1;
	OK(wdt_pull(pair.b, 5, ranges, 1, &dst.span, 1, NULL, NULL, &pulled));
	GIVES(WDT_INVALID, wdt_wait(pulled, NULL));

	GIVES(WDT_BUSY, wdt_unregister(store.memory));
	OK(wdt_withdraw(pair.a, 5));
	OK(wdt_unregister(store.memory));
	OK(wdt_pull(pair.b, 5, NULL, 0, &dst.span, 1, NULL, NULL, &pulled));
	CHECK(wdt_wait(pulled, NULL) < 0 && strstr(wdt_error(), "key 5"));
	free_block(dst);
}

int main(void)
{
	const char *uris[] = { shm_uri(), "tcp://127.0.0.1:0" };

	for (int index = 0; index < 2; index++) {
		struct pair pair = open_pair(uris[index]);

		pushes(pair);
		pulls(pair);
		close_pair(pair);
	}
}
