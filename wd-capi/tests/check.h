#ifndef CHECK_H
#define CHECK_H

#include <stdio.h>
#include <stdlib.h>

/* Ends the test, and says where, unless the condition holds. */
#define CHECK(...) \
	((__VA_ARGS__) ? (void)0 \
		       : (fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #__VA_ARGS__), exit(1)))

#endif
