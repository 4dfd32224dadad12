/* Each test asserts what zlib.h promises, and prints what must be the same on any zlib. */
#define _GNU_SOURCE
#define _LARGEFILE64_SOURCE
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static unsigned current_seed;

#define CHECK(condition) ((condition) ? (void)0 : \
	(fprintf(stderr, "%s:%d: seed %u: %s\n", __FILE__, __LINE__, current_seed, #condition), exit(1)))
#define SHOW(value) printf("%d: %s = %ld\n", __LINE__, #value, (long)(value))
#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define PICK(...) ((int[]){ __VA_ARGS__ })[below(COUNT(((int[]){ __VA_ARGS__ })))]

static __thread uint64_t random_state;

static inline void seed(unsigned value)
{
	random_state = current_seed = value;
}

static inline unsigned below(unsigned limit)
{
	random_state = random_state * 6364136223846793005u + 1442695040888963407u;
	return (random_state >> 33) % limit;
}

static inline size_t min(size_t a, size_t b)
{
	return a < b ? a : b;
}

enum shape { TEXT, NOISE, MIXED };

/* Words that repeat at every distance, or noise. */
static inline unsigned char *sample(size_t len, enum shape shape)
{
	unsigned char *bytes = malloc(len + 1);

	for (size_t at = 0; at < len;) {
		size_t end = min(len, at + 3 + below(12)), distance = 1 + below(40000);
		int is_noise = shape == NOISE || (shape == MIXED && at / 50000 % 2);
		int repeats = !is_noise && distance <= at && below(4);

		for (; at < end; at++)
			bytes[at] = is_noise ? below(256) : repeats ? bytes[at - distance] : "etaoin shrdlu\n"[below(14)];
	}
	return bytes;
}
