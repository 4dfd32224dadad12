/* The library leaves its host alone: no thread, no signal handler, little memory, and fork works. */
#include "check.h"

#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

enum { LEN = 3 << 20, STREAMS = 200 };

static unsigned char *plain, packed[2 * LEN], decoded[LEN];

static long status_field(const char *name)
{
	FILE *file = fopen("/proc/self/status", "r");
	char line[256];

	while (fgets(line, sizeof line, file) && strncmp(line, name, strlen(name)))
		;
	fclose(file);
	return strtol(line + strlen(name), NULL, strncmp(name, "Sig", 3) ? 10 : 16);
}

static void *round_trips(void *unused)
{
	for (int level = 0; level <= 9; level++) {
		unsigned char *small = malloc(40000), *back = small + 20000;
		uLong len = 20000, back_len = 10000;

		CHECK(compress2(small, &len, plain, 10000, level) == Z_OK && uncompress(back, &back_len, small, len) == Z_OK);
		CHECK(back_len == 10000 && !memcmp(back, plain, back_len));
		free(small);
	}
	return NULL;
}

static void wait_for(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child && status == 0);
}

/* Another thread is making the library's first calls at each fork. Its stack is small. */
static void fork_while_starting(void)
{
	for (int round = 0; round < 10; round++) {
		pid_t parent = fork(), child;
		pthread_attr_t attributes;
		pthread_t thread;

		if (parent) {
			wait_for(parent);
			continue;
		}
		pthread_attr_init(&attributes);
		pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN + (32 << 10));
		CHECK(!pthread_create(&thread, &attributes, round_trips, NULL));
		usleep(60 * round);
		if (!(child = fork()))
			alarm(20), round_trips(NULL), _exit(0);
		wait_for(child);
		pthread_join(thread, NULL);
		_exit(0);
	}
}

/* Parent and child both finish a stream, and the child a file, that began before the fork. */
static void fork_in_mid_stream(void)
{
	z_stream stream = { .next_in = plain, .avail_in = LEN / 2, .next_out = packed, .avail_out = sizeof packed };
	gzFile file = gzopen("guest.gz", "w");
	uLong len = LEN;

	CHECK(gzwrite(file, plain, LEN) == LEN && gzclose(file) == Z_OK);
	file = gzopen("guest.gz", "r");
	CHECK(gzread(file, decoded, 100) == 100);
	CHECK(deflateInit(&stream, 6) == Z_OK && deflate(&stream, Z_NO_FLUSH) == Z_OK);
	pid_t child = fork();

	if (!child)
		CHECK(gzread(file, decoded + 100, LEN - 100) == LEN - 100 && !memcmp(decoded, plain, LEN));
	stream.avail_in = LEN / 2;
	CHECK(deflate(&stream, Z_FINISH) == Z_STREAM_END && deflateEnd(&stream) == Z_OK);
	CHECK(uncompress(decoded, &len, packed, stream.total_out) == Z_OK && !memcmp(decoded, plain, LEN));
	if (!child)
		_exit(0);
	wait_for(child);
	gzclose(file);
}

static void many_short_streams(void)
{
	static z_stream streams[STREAMS];
	long before = status_field("VmRSS:");

	for (z_stream *stream = streams; stream < streams + STREAMS; stream++) {
		*stream = (z_stream){ .next_in = plain, .avail_in = 50000, .next_out = packed, .avail_out = 60000 };
		CHECK(deflateInit(stream, 6) == Z_OK && deflate(stream, Z_SYNC_FLUSH) == Z_OK);
	}
	CHECK(status_field("VmRSS:") - before < 280 * STREAMS);
}

int main(void)
{
	long handlers = status_field("SigCgt:");
	uLong len = sizeof packed;

	plain = sample(LEN, TEXT);
	fork_while_starting();
	errno = 0;
	CHECK(compress(packed, &len, plain, LEN) == Z_OK);
	/* The device model has threads and handlers of its own. */
	if (!getenv("QM_MODEL_ROOT") && !getenv("WD_ZLIB_THREADS"))
		CHECK(errno == 0);
	fork_in_mid_stream();
	many_short_streams();
	if (!getenv("QM_MODEL_ROOT") && !getenv("WD_ZLIB_THREADS"))
		CHECK(status_field("Threads:") == 1 && status_field("SigCgt:") == handlers);
	puts("done");
}
