/* Null pointers, stale handles and arguments out of range give codes. */
#include "rig.h"

/* Every function that takes a handle, with one that is no good. */
static void refuses(uint64_t bad, struct pair pair)
{
	struct wdt_span span = { bad, 0, 0 };
	uint64_t made = 1;
	char uri[301];

	GIVES(WDT_BAD_HANDLE, wdt_listen(bad, shm_uri(), &made));
	CHECK(made == 0 && strstr(wdt_error(), "no open network"));
	GIVES(WDT_BAD_HANDLE, wdt_connect(bad, shm_uri(), &made));
	GIVES(WDT_BAD_HANDLE, wdt_listener_uri(bad, uri, sizeof uri));
	GIVES(WDT_BAD_HANDLE, wdt_accept(bad, 0, &made));
	GIVES(WDT_BAD_HANDLE, wdt_close(bad));
	GIVES(WDT_BAD_HANDLE, wdt_unregister(bad));
	GIVES(WDT_BAD_HANDLE, wdt_send(bad, 1, NULL, 0, 0, &made));
	GIVES(WDT_BAD_HANDLE, wdt_receive(bad, 1, NULL, 0, NULL, NULL, &made));
	GIVES(WDT_BAD_HANDLE, wdt_pull(bad, 1, NULL, 0, NULL, 0, NULL, NULL, &made));
	GIVES(WDT_BAD_HANDLE, wdt_expose(bad, 1, NULL, 0, 0));
	GIVES(WDT_BAD_HANDLE, wdt_withdraw(bad, 1));
	GIVES(WDT_BAD_HANDLE, wdt_wait(bad, NULL));
	GIVES(WDT_BAD_HANDLE, wdt_wait_timeout(bad, 0, NULL));
	GIVES(WDT_BAD_HANDLE, wdt_cancel(bad));
	GIVES(WDT_BAD_HANDLE, wdt_send(pair.a, 1, &span, 1, 0, &made));
	GIVES(WDT_BAD_HANDLE, wdt_receive(pair.a, 1, &span, 1, NULL, NULL, &made));
}

static void stale_handles(struct pair pair)
{
	struct pair closed = open_pair(shm_uri());
	struct block freed = new_block(1, 1);
	wdt_transfer ended;

	OK(wdt_receive(closed.a, 1, NULL, 0, NULL, NULL, &ended));
	GIVES(WDT_BAD_HANDLE, wdt_close(ended));
	GIVES(WDT_BAD_HANDLE, wdt_wait(pair.a, NULL));
	GIVES(WDT_BAD_HANDLE, wdt_unregister(pair.network));
	OK(wdt_cancel(ended));
	GIVES(WDT_CANCELLED, wdt_wait(ended, NULL));
	close_pair(closed);
	free_block(freed);

	uint64_t bad[] = { 0, 1, UINT64_MAX, closed.network, closed.a, freed.span.memory, ended };
	for (size_t index = 0; index < sizeof bad / sizeof *bad; index++)
		refuses(bad[index], pair);
}

static void null_pointers(struct pair pair)
{
	wdt_listener listener;
	uint64_t made;
	void *address;
	char uri[4];

	OK(wdt_listen(pair.network, shm_uri(), &listener));
	GIVES(WDT_INVALID, wdt_open(NULL, NULL));
	GIVES(WDT_INVALID, wdt_listen(pair.network, NULL, &made));
	GIVES(WDT_INVALID, wdt_listen(pair.network, shm_uri(), NULL));
	GIVES(WDT_INVALID, wdt_listener_uri(listener, NULL, 301));
	GIVES(WDT_TOO_SMALL, wdt_listener_uri(listener, uri, sizeof uri));
	GIVES(WDT_INVALID, wdt_accept(listener, 0, NULL));
	GIVES(WDT_INVALID, wdt_connect(pair.network, NULL, &made));
	GIVES(WDT_INVALID, wdt_connect(pair.network, pair.uri, NULL));
	GIVES(WDT_INVALID, wdt_register(NULL, 1, &made));
	GIVES(WDT_INVALID, wdt_register(uri, 1, NULL));
	GIVES(WDT_INVALID, wdt_allocate(1, NULL, &made));
	GIVES(WDT_INVALID, wdt_allocate(1, &address, NULL));
	GIVES(WDT_INVALID, wdt_send(pair.a, 1, NULL, 1, 0, &made));
	GIVES(WDT_INVALID, wdt_send(pair.a, 1, NULL, 0, 0, NULL));
	GIVES(WDT_INVALID, wdt_receive(pair.a, 1, NULL, 1, NULL, NULL, &made));
	GIVES(WDT_INVALID, wdt_receive(pair.a, 1, NULL, 0, NULL, NULL, NULL));
	GIVES(WDT_INVALID, wdt_pull(pair.a, 1, NULL, 1, NULL, 0, NULL, NULL, &made));
	GIVES(WDT_INVALID, wdt_pull(pair.a, 1, NULL, 0, NULL, 1, NULL, NULL, &made));
	GIVES(WDT_INVALID, wdt_pull(pair.a, 1, NULL, 0, NULL, 0, NULL, NULL, NULL));
	GIVES(WDT_INVALID, wdt_expose(pair.a, 1, NULL, 1, 0));
	OK(wdt_close(listener));
}

static void out_of_range(struct pair pair)
{
	struct block block = new_block(100, 1);
	wdt_memory memory = block.span.memory;
	struct wdt_span outside[] = { { memory, 0, 101 }, { memory, 101, 0 }, { memory, 2, SIZE_MAX } };
	struct wdt_span overlapping[] = { { memory, 50, 50 }, { memory, 0, 51 } };
	struct wdt_options unset = { 0 }, options = WDT_OPTIONS_INIT;
	uint64_t made;
	void *address;

	for (int index = 0; index < 3; index++)
		GIVES(WDT_INVALID, wdt_send(pair.a, 1, &outside[index], 1, 0, &made));
	GIVES(WDT_INVALID, wdt_receive(pair.a, 1, overlapping, 2, NULL, NULL, &made));
	GIVES(WDT_INVALID, wdt_send(pair.a, 1, &block.span, SIZE_MAX, 0, &made));
	GIVES(WDT_INVALID, wdt_send(pair.a, 1, &block.span, 1, 1 << 20, &made));
	GIVES(WDT_INVALID, wdt_send(pair.a, 1, &block.span, 1, WDT_URGENT | WDT_BACKGROUND, &made));
	GIVES(WDT_INVALID, wdt_withdraw(pair.a, 1));
	GIVES(WDT_INVALID, wdt_register(block.bytes, SIZE_MAX, &made));
	GIVES(WDT_LIMIT, wdt_allocate(SIZE_MAX, &address, &made));
	GIVES(WDT_INVALID, wdt_listen(pair.network, "shm://\xff", &made));
	GIVES(WDT_INVALID, wdt_connect(pair.network, "nonsense", &made));
	GIVES(WDT_UNAVAILABLE, wdt_connect(pair.network, shm_uri(), &made));
	GIVES(WDT_INVALID, wdt_open(&unset, &made));
	options.chunk_size = 1;
	GIVES(WDT_INVALID, wdt_open(&options, &made));
	options.key_file = "no such key";
	GIVES(WDT_IO, wdt_open(&options, &made));
	CHECK(strstr(wdt_error(), "no such key"));
	free_block(block);
}

int main(void)
{
	CHECK(strcmp(wdt_error(), "") == 0);
	struct pair pair = open_pair(shm_uri());

	stale_handles(pair);
	null_pointers(pair);
	out_of_range(pair);
	close_pair(pair);
}
