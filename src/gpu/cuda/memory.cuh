/* Host memory as the GPU sees it: page-locking, and transfers. Each throws CudaError. */
#pragma once

#include "gpu/cuda/device.cuh"

/* Returns whether the range has to be unpinned: it need not if it was page-locked by others. */
bool pin(char *start, int64_t bytes);
void unpin(char *start, int64_t bytes);
bool is_pinned(const char *start, int64_t bytes);

bool is_device_memory(const char *address);

/* Queues a copy between the host and the GPU. */
void transfer(const StreamGuard &stream, void *dst, const void *src, int64_t bytes);
