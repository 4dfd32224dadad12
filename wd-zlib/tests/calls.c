/* Headers, bounds, limits and misuse. */
#include "check.h"

static unsigned char packed[1 << 21], decoded[1 << 21];

static void show_bytes(const unsigned char *bytes, size_t len)
{
	while (len--)
		printf("%02x%c", *bytes++, len ? ' ' : '\n');
}

static int step(z_stream *stream, const void *input, unsigned len, unsigned room, int flush)
{
	stream->next_in = (Bytef *)input, stream->avail_in = len;
	stream->next_out = packed + stream->total_out, stream->avail_out = room;
	return deflate(stream, flush);
}

static void headers(void)
{
	gz_header header = { 1, 0x12345678, 0, 7, (Bytef *)"xtra", 4, 0, (Bytef *)"name", 0, (Bytef *)"note", 0, 1 };
	int windows[] = { 8, 9, 15, 31, -15 };

	for (int level = -1; level <= 9; level++)
		for (unsigned i = 0; i < 2 * 2 * COUNT(windows); i++) {
			z_stream stream = { 0 };
			int bits = windows[i / 4];

			CHECK(deflateInit2(&stream, level, Z_DEFLATED, bits, 8, i & 1 ? Z_RLE : 0) == Z_OK);
			if (i & 2) {
				SHOW(deflateSetHeader(&stream, &header));
				SHOW(deflateSetDictionary(&stream, (Bytef *)"words", 5));
			}
			SHOW(stream.adler);
			/* Only the header comes out, a byte at a time. */
			while (step(&stream, "", 0, 1, Z_NO_FLUSH) == Z_OK)
				;
			show_bytes(packed, stream.total_out);
			SHOW(stream.adler);
			SHOW(deflateEnd(&stream));
		}
}

static void misuse(void)
{
	int settings[][5] = { { 10, 8, 15, 8, 0 }, { -2, 8, 15, 8, 0 }, { 6, 7, 15, 8, 0 }, { 6, 8, 7, 8, 0 },
			      { 6, 8, -8, 8, 0 }, { 6, 8, 24, 8, 0 }, { 6, 8, 16, 8, 0 }, { 6, 8, 32, 8, 0 },
			      { 6, 8, INT32_MIN, 8, 0 }, { 6, 8, 15, 0, 0 }, { 6, 8, 15, 10, 0 }, { 6, 8, 15, 8, 5 } };
	z_stream stream = { 0 }, reader = { 0 }, copy;

	for (int (*it)[5] = settings; it < settings + COUNT(settings); it++)
		SHOW(deflateInit2(&stream, (*it)[0], (*it)[1], (*it)[2], (*it)[3], (*it)[4]));
	SHOW(deflateInit_(&stream, 6, "2.0", sizeof stream));
	SHOW(deflateInit_(&stream, 6, NULL, sizeof stream));
	SHOW(deflateInit_(&stream, 6, ZLIB_VERSION, 8));
	SHOW(deflateInit(NULL, 6));
	SHOW(deflate(NULL, 0));
	SHOW(deflate(&stream, 0));
	SHOW(deflateEnd(&stream));
	SHOW(deflateCopy(&reader, &stream));

	CHECK(inflateInit(&reader) == Z_OK && deflateInit(&stream, 6) == Z_OK);
	SHOW(deflateEnd(&reader));
	SHOW(inflateEnd(&stream));
	SHOW(inflateCopy(&copy, &stream));
	SHOW(inflateCopy(&copy, &reader));
	SHOW(!copy.next_out);
	SHOW(inflateEnd(&copy));
	SHOW(inflateEnd(&reader));
	SHOW(deflate(&stream, Z_NO_FLUSH));
	SHOW(deflateParams(&stream, 1, 0));
	SHOW(deflateParams(&stream, 10, 0));
	SHOW(deflateSetDictionary(&stream, NULL, 0));
	SHOW(step(&stream, NULL, 1, 100, Z_NO_FLUSH));
	SHOW(step(&stream, "text", 4, 0, Z_NO_FLUSH));
	puts(stream.msg);
	SHOW(step(&stream, "text", 4, 100, Z_TREES));
	SHOW(stream.data_type);
	SHOW(step(&stream, "text", 4, 100, Z_NO_FLUSH));
	SHOW(deflateSetDictionary(&stream, (Bytef *)"late", 4));
	stream.next_out = NULL;
	SHOW(deflateParams(&stream, 2, 0));
	SHOW(deflateParams(&stream, 9, 0));
	for (int *flush = (int[]){ 0, 2, 2, 1, 5, 0, 2, 3, 2, 4, 4, 0, -1 }; *flush >= 0; flush++) {
		size_t before = stream.total_out;

		SHOW(step(&stream, "", 0, 100, *flush));
		SHOW(stream.total_out > before);
	}
	SHOW(stream.data_type);
	SHOW(step(&stream, "more", 4, 100, Z_FINISH));
	SHOW(deflateReset(&stream));
	SHOW(step(&stream, "\1\2\3", 3, 100, Z_FINISH));
	SHOW(stream.data_type);
	SHOW(deflateReset(&stream));
	SHOW(deflatePrime(&stream, 17, 0));
	SHOW(deflateEnd(&stream));
	SHOW(deflateEnd(&stream));
}

/* One call with exactly the bound's room ends the stream, whatever the data. */
static void bounds(void)
{
	size_t lengths[] = { 0, 100, 4096, 9000, 65535, 65536, 300000, 1500000 };

	for (size_t *len = lengths; len < lengths + COUNT(lengths); len++) {
		unsigned char *plain = sample(*len, NOISE);

		SHOW(compressBound(*len));
		for (int round = 0; round < 8; round++) {
			int level = PICK(0, 1, 6), bits = PICK(15, 15, 31, -15, 9, 13);
			z_stream stream = { 0 };
			uLong size = compressBound(*len), decoded_len = *len;

			CHECK(deflateInit2(&stream, level, Z_DEFLATED, bits, PICK(8, 8, 1, 9), PICK(0, 0, 2, 3)) == Z_OK);
			/* zlib 1.2.13 reckons too little for an empty stored block. */
			CHECK(step(&stream, plain, *len, deflateBound(&stream, *len) + !*len, Z_FINISH) == Z_STREAM_END);
			CHECK(bits > 15 || stream.total_out <= deflateBound(NULL, *len));
			deflateEnd(&stream);
			CHECK(compress2(packed, &size, plain, *len, level) == Z_OK);
			CHECK(uncompress(decoded, &decoded_len, packed, size) == Z_OK);
			CHECK(decoded_len == *len && !memcmp(decoded, plain, *len));
		}
		free(plain);
	}
}

static void show_uncompress(uLong room, uLong len, uLong whole)
{
	int code = uncompress2(decoded, &room, packed, &len);

	printf("uncompress2: %d, %lu bytes, %ld of the input left\n", code, room, code ? -1 : (long)(whole - len));
}

static void one_shots(void)
{
	unsigned char *plain = sample(50000, TEXT);
	uLong size = 100, none = 0;

	SHOW(compress(packed, &size, plain, 50000));
	SHOW(size);
	SHOW(compress2(packed, &size, plain, 10, 10));
	size = 100;
	SHOW(compress(packed, &size, NULL, 0));
	show_bytes(packed, size);
	SHOW(uncompress(NULL, &none, packed, size));
	size = sizeof packed;
	CHECK(compress(packed, &size, plain, 50000) == Z_OK);
	show_uncompress(50000, size, size);
	show_uncompress(60000, size + 9, size);
	show_uncompress(49999, size, size);
	show_uncompress(60000, size - 1, size);
	show_uncompress(50000, size - 1, size);
	show_uncompress(0, size, size);
	show_uncompress(100, 0, size);
	packed[size - 1] ^= 1;
	show_uncompress(60000, size, size);
	packed[1] = 0xbb;
	show_uncompress(60000, size, size);
	free(plain);
}

/* As pigz does: end a block, and pad it to a byte with empty blocks of 10 bits. */
static void bits(void)
{
	unsigned char *plain = sample(40000, TEXT);

	for (unsigned len = 1; len < 40000; len = 3 * len + 1) {
		z_stream stream = { 0 }, reader = { .next_in = packed, .next_out = decoded, .avail_out = sizeof decoded };
		unsigned pending;
		int held;

		CHECK(deflateInit2(&stream, 6, Z_DEFLATED, -15, 8, 0) == Z_OK && inflateInit2(&reader, -15) == Z_OK);
		CHECK(len & 1 || deflatePrime(&stream, 10, 2) == Z_OK);
		CHECK(step(&stream, plain, len, 100000, Z_BLOCK) == Z_OK);
		while (deflatePending(&stream, &pending, &held) == Z_OK && held % 8 && held % 2 == 0)
			CHECK(deflatePrime(&stream, 10, 2) == Z_OK);
		step(&stream, "", 0, 100, held % 2 ? Z_SYNC_FLUSH : Z_NO_FLUSH);
		CHECK(deflatePending(&stream, &pending, &held) == Z_OK && !pending && !held);
		memcpy(packed + stream.total_out, "\3", 2);
		reader.avail_in = stream.total_out + 2;
		CHECK(inflate(&reader, Z_FINISH) == Z_STREAM_END && reader.total_out == len && !memcmp(decoded, plain, len));
		deflateEnd(&stream);
		inflateEnd(&reader);
	}
	free(plain);
}

/* A dictionary, and a history that is kept over a flush or a reset, must really be used. */
static void history(void)
{
	unsigned char *plain = sample(20000, NOISE);
	z_stream stream = { 0 };

	CHECK(deflateInit2(&stream, 6, Z_DEFLATED, -15, 8, 0) == Z_OK);
	CHECK(deflateSetDictionary(&stream, plain, 20000) == Z_OK);
	CHECK(step(&stream, plain, 20000, 30000, Z_SYNC_FLUSH) == Z_OK && stream.total_out < 400);
	CHECK(deflateResetKeep(&stream) == Z_OK);
	for (int i = 0; i < 20; i++)
		CHECK(step(&stream, plain + 1000 * i, 1000, 30000, Z_SYNC_FLUSH) == Z_OK && stream.total_out < 800);
	CHECK(deflateReset(&stream) == Z_OK && deflateTune(&stream, 8, 16, 128, 128) == Z_OK);
	CHECK(step(&stream, plain, 20000, 30000, Z_FINISH) == Z_STREAM_END && stream.total_out > 20000);
	deflateEnd(&stream);
	free(plain);
}

static size_t budget, blocks;

static void *scarce_alloc(void *opaque, unsigned items, unsigned size)
{
	if ((size_t)items * size > budget)
		return NULL;
	budget -= (size_t)items * size, blocks++;
	return malloc((size_t)items * size);
}

static void scarce_free(void *opaque, void *block)
{
	blocks--;
	free(block);
}

/* The memory that zconf.h asks for is enough, even with short flushes. Less is an error, with no leak. */
static void scarce_memory(void)
{
	unsigned char *plain = sample(600000, TEXT);

	for (size_t limit = 0; limit <= (256 + 8) << 10; limit += 8 << 10) {
		z_stream stream = { .zalloc = scarce_alloc, .zfree = scarce_free }, copy;
		uLong len = sizeof decoded;

		budget = limit;
		int code = deflateInit(&stream, 6);

		SHOW(code);
		if (code == Z_OK) {
			for (int i = 0; i < 20; i++)
				CHECK(step(&stream, plain + 10 * i, 10, 100, i % 2 ? Z_SYNC_FLUSH : Z_PARTIAL_FLUSH) == Z_OK);
			SHOW(deflateCopy(&copy, &stream));
			CHECK(step(&stream, plain + 200, 599800, 700000, Z_FINISH) == Z_STREAM_END);
			CHECK(uncompress(decoded, &len, packed, stream.total_out) == Z_OK);
			CHECK(len == 600000 && !memcmp(decoded, plain, len) && deflateEnd(&stream) == Z_OK);
		}
		CHECK(blocks == 0);
	}
	for (int bits = 9; bits < 15; bits++) {
		z_stream stream = { .zalloc = scarce_alloc, .zfree = scarce_free };
		uLong len = sizeof decoded;

		budget = (4 << bits) + (512 << 2) + (8 << 10);
		CHECK(deflateInit2(&stream, 6, Z_DEFLATED, bits, 2, 0) == Z_OK);
		CHECK(step(&stream, plain, 100000, deflateBound(&stream, 100000), Z_FINISH) == Z_STREAM_END);
		CHECK(uncompress(decoded, &len, packed, stream.total_out) == Z_OK);
		CHECK(len == 100000 && !memcmp(decoded, plain, len) && deflateEnd(&stream) == Z_OK);
	}
	free(plain);
}

int main(void)
{
	headers();
	misuse();
	bounds();
	one_shots();
	bits();
	history();
	scarce_memory();
}
