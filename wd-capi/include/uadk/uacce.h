/* The kernel's side of a queue: its ioctls and the regions that it maps. */
#ifndef _UAPIUUACCE_H
#define _UAPIUUACCE_H

#include <linux/ioctl.h>

#ifdef __cplusplus
extern "C" {
#endif

#define UACCE_CMD_START _IO('W', 0)
#define UACCE_CMD_PUT_Q _IO('W', 1)

/* For kernels that drive the device without an IOMMU. */
#define UACCE_CMD_GET_SS_DMA _IOR('W', 3, unsigned long)
#define UACCE_API_VER_NOIOMMU_SUBFIX "_noiommu"
#define UACCE_GRAN_SHIFT 16
#define UACCE_GRAN_SIZE 0x10000ull
#define UACCE_GRAN_NUM_MASK 0xfffull

/* In uacce_dev.flags: the device sees the process's own addresses. */
enum { UACCE_DEV_SVA = 1 };

/* Doorbells, rings, and memory that the kernel set aside. */
enum uacce_qfrt { UACCE_QFRT_MMIO, UACCE_QFRT_DUS, UACCE_QFRT_SS, UACCE_QFRT_MAX };

#ifdef __cplusplus
}
#endif
#endif
