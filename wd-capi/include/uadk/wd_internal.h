/* What programs use of UADK's internals. Handles are opaque in wd: never cast one. */
#ifndef WD_INTERNAL_H
#define WD_INTERNAL_H

#include <pthread.h>
#include <stdbool.h>
#include "wd.h"

#ifdef __cplusplus
extern "C" {
#endif

#define DECIMAL_NUMBER 10
#define DEVICE_REGION_MAX 16
#define MAX_FD_NUM 65535

/* One piece of a WD_SGL_BUF buffer. */
struct wd_datalist {
	void *data;
	__u32 len;
	struct wd_datalist *next;
};

/* 0 if equal. Its time depends on the size alone. */
int memcmp_consttime(const void *left, const void *right, size_t size);

#ifdef __cplusplus
}
#endif
#endif
