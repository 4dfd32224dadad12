/* Random sequences of gz* calls, and the errors. */
#include "check.h"

#include <fcntl.h>

static unsigned char buffer[1 << 20];

static void show_read(long len)
{
	printf("read %ld, %lx\n", len, crc32(0, buffer, len < 0 ? 0 : len));
}

static void show_error(gzFile file)
{
	int code;
	const char *message = gzerror(file, &code);

	/* wd has its own words for damage. */
	printf("error %d: %.*s\n", code, code == Z_DATA_ERROR ? (int)strcspn(message, ":") : 999, message);
}

static void read_at_random(const char *name)
{
	gzFile file = gzopen(name, "rb");

	CHECK(file);
	for (int call = 0; call < 60; call++) {
		unsigned len = 7 + below(PICK(3, 100, 20000, 200000));

		switch (below(9)) {
		case 0: show_read(gzread(file, buffer, len)); break;
		case 1: show_read(7 * gzfread(buffer, 7, len / 7, file)); break;
		case 2: show_read(gzgets(file, (char *)buffer, len) ? (long)strlen((char *)buffer) : -1); break;
		case 3: SHOW(gzgetc(file)); break;
		case 4: SHOW(gzseek(file, len, SEEK_SET)); break;
		case 5: if (gztell(file) >= 50) SHOW(gzseek(file, (long)len - 50, SEEK_CUR)); break;
		case 6: SHOW(gzdirect(file)); break;
		case 7: if (gzgetc_(file) >= 0) SHOW(gzungetc('?', file)), SHOW(gzgetc(file)); break;
		default: if (!below(4)) SHOW(gzrewind(file));
		}
		printf("%s: at %ld, eof %d\n", name, gztell(file), gzeof(file));
	}
	SHOW(gzclose(file));
}

static void read_whole(const char *name)
{
	gzFile file = gzopen(name, "r");

	show_read(gzread(file, buffer, sizeof buffer));
	show_error(file);
	SHOW(gzeof(file));
	SHOW(gzgetc(file));
	SHOW(gzclose_r(file));
}

static void write_at_random(void)
{
	const char *modes[] = { "w", "wb1", "w9f", "w0", "wh", "wR", "wT", "ae" }, *mode = modes[below(COUNT(modes))];
	unsigned char *plain = sample(100000, below(3));
	gzFile file = gzopen("out.gz", mode);

	SHOW(gzbuffer(file, 100000));
	for (int call = below(30); call > 0; call--) {
		unsigned len = below(PICK(3, 100, 20000, 100000));

		switch (below(8)) {
		case 0: SHOW(gzfwrite(plain, 3, len / 3, file)); break;
		case 1: SHOW(gzputc(file, len)); break;
		case 2: SHOW(gzputs(file, "a line\n")); break;
		case 3: SHOW(gzprintf(file, "%*u %.2f", len % 500, len, len / 7.0)); break;
		case 4: SHOW(gzflush(file, PICK(Z_NO_FLUSH, Z_SYNC_FLUSH, Z_FULL_FLUSH, Z_FINISH, Z_BLOCK))); break;
		/* zlib 1.2.13 fills a gap at the very start with garbage. */
		case 5: SHOW(gzputc(file, 1)), SHOW(gzseek(file, len, SEEK_CUR)), SHOW(gzputc(file, 1)); break;
		case 6: if (!gzdirect(file)) SHOW(gzsetparams(file, below(10), PICK(0, 0, Z_RLE))); break;
		default: SHOW(gzwrite(file, plain, len));
		}
		SHOW(gztell(file));
	}
	SHOW(gzclose_w(file));
	fflush(stdout);
	CHECK(!system("env -u LD_PRELOAD gzip -dcf out.gz >out && cksum <out"));
	if (strchr(mode, 'T'))
		unlink("out.gz");
	free(plain);
}

/* A reader sees what a writer has flushed, and more after gzclearerr. */
static void follow(void)
{
	gzFile writer = gzopen("log.gz", "w"), reader = gzopen("log.gz", "r");

	for (int line = 0; line < 10; line++) {
		gzprintf(writer, "line %d\n", line);
		CHECK(gzflush(writer, line == 5 ? Z_FINISH : Z_SYNC_FLUSH) == Z_OK);
		gzclearerr(reader);
		show_read(gzread(reader, buffer, 100));
		show_error(reader);
		CHECK(gzoffset(reader) == gzoffset(writer));
	}
	SHOW(gzread(writer, buffer, 1));
	SHOW(gzwrite(reader, buffer, 1));
	SHOW(gzflush(reader, Z_SYNC_FLUSH));
	SHOW(gzseek(writer, 0, SEEK_SET));
	SHOW(gzseek(reader, 0, SEEK_END));
	SHOW(gzrewind(writer));
	SHOW(gzbuffer(reader, 100));
	SHOW(gzclose_r(writer));
	SHOW(gzclose_w(reader));
	SHOW(gzclose(writer));
	SHOW(gzclose(reader));
}

static void errors(void)
{
	gzFile file;

	for (const char **mode = (const char *[]){ "", "r+", "rT", "wx", "b9", NULL }; *mode; mode++)
		SHOW(!gzopen("plain", *mode));
	SHOW(!gzopen("absent", "r") * errno);
	SHOW(!gzdopen(-1, "r"));
	SHOW(gzclose(NULL));
	SHOW(gzread(NULL, buffer, 1));
	SHOW(!gzerror(NULL, NULL));

	file = gzopen("/dev/full", "w");
	SHOW(gzputs(file, "lost"));
	SHOW(gzflush(file, Z_SYNC_FLUSH));
	show_error(file);
	SHOW(gzputs(file, "more"));
	SHOW(gzclose(file));
	SHOW(gzclose(gzopen("/dev/full", "w")));

	CHECK(dup2(open("members.gz", O_RDONLY), 99) == 99);
	file = gzdopen(99, "r");
	show_read(gzread(file, buffer, 100000));
	for (int i = 0; i < 5000; i++)
		CHECK(gzungetc(i % 251, file) == i % 251);
	show_read(gzread(file, buffer, 6000));
	SHOW(gzread(file, buffer, 1u << 31));
	SHOW(gzgetc(file));
	SHOW(gzclose(file));
	SHOW(close(99));
}

int main(void)
{
	const char *names[] = { "members.gz", "plain", "empty", "byte", "cut.gz", "bad-crc\xff.gz", "." };

	for (unsigned i = 0; i < COUNT(names); i++)
		read_whole(names[i]);
	unlink("out.gz");
	for (unsigned round = 0; round < 60; round++) {
		seed(round);
		read_at_random(names[round % 2]);
		write_at_random();
	}
	follow();
	errors();
}
