/* The CUDA driver's streams, events and copies, for XLA. All work is complete at once, and no data moves. */
#include "fake_gpu.h"

#define ORDINAL_ATTRIBUTE 9

static int new_handle(uintptr_t *handle) {
    static uintptr_t last = 16; /* the lowest values name the default streams */
    *handle = __atomic_add_fetch(&last, 1, __ATOMIC_RELAXED);
    return driver_context();
}

int cuStreamCreate(uintptr_t *stream, unsigned flags) { return new_handle(stream); }
int cuStreamCreateWithPriority(uintptr_t *stream, unsigned flags, int priority) { return new_handle(stream); }
int cuEventCreate(uintptr_t *event, unsigned flags) { return new_handle(event); }
int cuCtxGetStreamPriorityRange(int *least, int *most) { *least = *most = 0; return OK; }
int cuStreamIsCapturing(void *stream, int *status) { *status = 0; return OK; }
int cuLaunchHostFunc(void *stream, void (*function)(void *), void *argument) { function(argument); return OK; }

#define SUCCEED(function) int function(void) { return OK; }
SUCCEED(cuStreamDestroy_v2) SUCCEED(cuStreamQuery) SUCCEED(cuStreamSynchronize) SUCCEED(cuStreamWaitEvent)
SUCCEED(cuEventDestroy_v2) SUCCEED(cuEventQuery) SUCCEED(cuEventRecord) SUCCEED(cuEventSynchronize)
SUCCEED(cuMemcpyHtoDAsync_v2)

int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
    return posix_memalign(address, 4096, bytes) ? NO_MEMORY : OK;
}

int cuMemFreeHost(void *address) { free(address); return OK; }

/* XLA aborts unless it learns an address's ordinal, which it asks before a copy that then fails. */
int cuPointerGetAttribute(int *ordinal, int attribute, void *address) {
    if (attribute != ORDINAL_ATTRIBUTE) return UNSUPPORTED;
    *ordinal = current_ordinal;
    return OK;
}
