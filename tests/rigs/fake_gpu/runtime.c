/* The CUDA runtime calls under PyTorch's allocator. Preloaded, these shadow the real libcudart's. */
#include "fake_gpu.h"

#include <dlfcn.h>

static __thread int last_error;

static int record(int error) { return error ? last_error = error : OK; }
static int ordinal(void) { return current_ordinal < 0 ? 0 : current_ordinal; }

/* The runtime, unlike the driver, makes a context on first use. */
static int context(void) {
    int error = context_error(ordinal());
    if (!error) current_ordinal = ordinal();
    return record(error);
}

int cudaPeekAtLastError(void) { return last_error; }
int cudaGetLastError(void) { int error = last_error; last_error = OK; return error; }
int cudaDriverGetVersion(int *version) { *version = CUDA_VERSION; return OK; }
int cudaRuntimeGetVersion(int *version) { *version = CUDA_VERSION; return OK; }
int cudaGetDeviceCount(int *count) { *count = ordinal_count(); return record(initialize()); }
int cudaGetDevice(int *device) { *device = ordinal(); return record(initialize()); }
int cudaDeviceSynchronize(void) { return context(); }
int cudaStreamSynchronize(void *stream) { return context(); }
int cudaStreamIsCapturing(void *stream, int *status) { *status = 0; return context(); }
int cudaStreamGetCaptureInfo(void *stream, int *status) { *status = 0; return context(); }
int cudaThreadExchangeStreamCaptureMode(int *mode) { return OK; }
int cudaDeviceGetStreamPriorityRange(int *least, int *most) { *least = *most = 0; return OK; }
int cudaDeviceCanAccessPeer(int *can, int device, int peer) { *can = 0; return OK; }

int cudaSetDevice(int wanted) {
    int error = create_context(wanted);
    if (!error) current_ordinal = wanted;
    return record(error);
}

/* Offsets are those of CUDA 13's struct cudaDeviceProp. The PCI domain and device are 0. */
int cudaGetDeviceProperties(char *properties, int wanted) {
    int device = device_at(wanted);
    if (device < 0) return record(BAD_DEVICE);
    memset(properties, 0, 1008);
    strcpy(properties, NAME);
    memcpy(properties + 256, uuid_bytes(device), 16);
    *(size_t *)(properties + 288) = capacity(device);
    *(int *)(properties + 308) = 32;              /* warpSize */
    *(int *)(properties + 320) = 1024;            /* maxThreadsPerBlock */
    *(int *)(properties + 360) = 8;               /* major */
    *(int *)(properties + 384) = 1;               /* multiProcessorCount */
    *(int *)(properties + 568) = PCI_BUS(device); /* pciBusID */
    *(int *)(properties + 604) = 2048;            /* maxThreadsPerMultiProcessor */
    return OK;
}

int cudaMemGetInfo(size_t *available, size_t *total) {
    int error = context(), device = device_at(ordinal());
    if (!error) *available = free_bytes(device), *total = capacity(device);
    return error;
}

int cudaMalloc(void **address, size_t bytes) {
    int error = context();
    *address = NULL;
    if (error || !bytes) return error;
    return record((*address = allocate(device_at(ordinal()), bytes)) ? OK : NO_MEMORY);
}

int cudaFree(void *address) { return context() ?: record(!address || release(address) ? OK : INVALID); }

/* Anything that would touch device memory fails, rather than seem to have worked. */
#define REFUSE(function) int function(void) { return context() ?: record(UNSUPPORTED); }
REFUSE(__cudaPushCallConfiguration) REFUSE(cudaLaunchKernel) REFUSE(cudaLaunchKernelExC)
REFUSE(cudaMemcpy) REFUSE(cudaMemcpyAsync) REFUSE(cudaMemset) REFUSE(cudaMemsetAsync)

static int unsupported(void) { return UNSUPPORTED; }

int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version,
                                     unsigned long long flags, int *status) {
    *function = dlsym(RTLD_DEFAULT, name) ?: (void *)unsupported;
    if (status) *status = 0;
    return OK;
}
