/*
 * Moves cache pages between two processes: a push with a callback for each chunk, then a pull.
 *
 *     cc move_pages.c $(pkg-config --cflags --libs libwd_transfer)
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <wd_transfer.h>

enum { PAGE = 1 << 20, PAGES = 8, PUSH_KEY = 1, CACHE_KEY = 2, DONE_KEY = 3 };

static void must(int status)
{
	if (status == WDT_OK)
		return;
	fprintf(stderr, "%s\n", status == WDT_PENDING ? "nobody came" : wdt_error());
	exit(1);
}

/* The place to start on a chunk, such as by copying it to a GPU, while later ones arrive. */
static int on_chunk(const struct wdt_chunk *chunk, void *pages)
{
	int first = ((unsigned char *)pages)[chunk->offset];

	printf("chunk %" PRIu64 " starts with page %d\n", chunk->index, first);
	return 0;
}

static int run_worker(const char *uri)
{
	unsigned char *pages = calloc(PAGES, PAGE);
	wdt_network network;
	wdt_peer store;
	wdt_memory memory;
	wdt_transfer transfer;

	must(wdt_open(NULL, &network));
	must(wdt_connect(network, uri, &store));
	must(wdt_register(pages, PAGES * PAGE, &memory));

	struct wdt_span all = { memory, 0, PAGES * PAGE };
	must(wdt_receive(store, PUSH_KEY, &all, 1, on_chunk, pages, &transfer));
	must(wdt_wait(transfer, NULL));

	struct wdt_range wanted[] = { { 6 * PAGE, PAGE }, { 3 * PAGE, PAGE } };
	must(wdt_pull(store, CACHE_KEY, wanted, 2, &all, 1, NULL, NULL, &transfer));
	must(wdt_wait(transfer, NULL));
	printf("pulled pages %d and %d\n", pages[0], pages[PAGE]);
	int is_right = pages[0] == 6 && pages[PAGE] == 3;

	must(wdt_send(store, DONE_KEY, NULL, 0, 0, &transfer));
	must(wdt_wait(transfer, NULL));
	must(wdt_close(store));
	must(wdt_close(network));
	must(wdt_unregister(memory));
	free(pages);
	return !is_right;
}

int main(int argc, char **argv)
{
	char uri[64];
	void *cache;
	wdt_network network;
	wdt_listener listener;
	wdt_peer worker;
	wdt_memory memory;
	wdt_transfer transfer;
	int status;

	if (argc == 2)
		return run_worker(argv[1]);

	snprintf(uri, sizeof uri, "shm://move-pages-%d", (int)getpid());
	must(wdt_open(NULL, &network));
	must(wdt_listen(network, uri, &listener));
	if (fork() == 0) {
		execl("/proc/self/exe", argv[0], uri, (char *)NULL);
		_exit(1);
	}
	must(wdt_accept(listener, 30000, &worker));

	must(wdt_allocate(PAGES * PAGE, &cache, &memory));
	for (int page = 0; page < PAGES; page++)
		memset((char *)cache + page * PAGE, page, PAGE);
	struct wdt_span all = { memory, 0, PAGES * PAGE };
	must(wdt_expose(worker, CACHE_KEY, &all, 1, 0));
	must(wdt_send(worker, PUSH_KEY, &all, 1, WDT_CHECKSUMS, &transfer));
	must(wdt_wait(transfer, NULL));

	must(wdt_receive(worker, DONE_KEY, NULL, 0, NULL, NULL, &transfer));
	must(wdt_wait(transfer, NULL));
	must(wdt_withdraw(worker, CACHE_KEY));
	must(wdt_unregister(memory));
	must(wdt_close(worker));
	must(wdt_close(listener));
	must(wdt_close(network));
	return wait(&status) < 0 || status != 0;
}
