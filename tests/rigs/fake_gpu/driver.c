/* The CUDA driver's (libcuda.so.1) devices, contexts and memory. A CUdevice is an ordinal. */
#include "fake_gpu.h"

#include <sys/mman.h>

static char contexts[MAX_DEVICES]; /* a CUcontext is the address of one of these */

static const struct { int number; const char *name, *text; } ERRORS[] = {
    {OK, "CUDA_SUCCESS", "no error"},
    {INVALID, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {NO_MEMORY, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {NOT_INITIALIZED, "CUDA_ERROR_NOT_INITIALIZED", "initialization error"},
    {NO_DEVICE, "CUDA_ERROR_NO_DEVICE", "no CUDA-capable device is detected"},
    {BAD_DEVICE, "CUDA_ERROR_INVALID_DEVICE", "invalid device ordinal"},
    {NO_CONTEXT, "CUDA_ERROR_INVALID_CONTEXT", "invalid device context"},
    {ILLEGAL_ADDRESS, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered"},
    {LAUNCH_FAILED, "CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"},
    {UNSUPPORTED, "CUDA_ERROR_NOT_SUPPORTED", "operation not supported"},
};

static int describe(int error, int by_name, const char **out) {
    *out = NULL;
    for (size_t i = 0; i < sizeof ERRORS / sizeof *ERRORS; i++)
        if (ERRORS[i].number == error) *out = by_name ? ERRORS[i].name : ERRORS[i].text;
    return *out ? OK : INVALID;
}

int cuGetErrorName(int error, const char **name) { return describe(error, 1, name); }
int cuGetErrorString(int error, const char **text) { return describe(error, 0, text); }

/* As strict as the real driver, so that a program that works here has not skipped a step. */
static int started(void) { return is_initialized() ? OK : NOT_INITIALIZED; }
static int known(int ordinal) { return started() ?: device_at(ordinal) < 0 ? BAD_DEVICE : OK; }
static int context(void) { return started() ?: current_ordinal < 0 ? NO_CONTEXT : context_error(current_ordinal); }

/* ---- Devices ---- */

int cuInit(unsigned flags) { return initialize(); }
int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return known(ordinal); }
int cuDeviceGetName(char *name, int size, int ordinal) { snprintf(name, size, NAME); return known(ordinal); }
int cuDeviceGetAttribute(int *value, int attribute, int ordinal) { *value = 0; return known(ordinal); }

int cuDeviceGetCount(int *count) {
    if (!started()) *count = ordinal_count();
    return started();
}

int cuDeviceTotalMem_v2(size_t *bytes, int ordinal) {
    if (!known(ordinal)) *bytes = capacity(device_at(ordinal));
    return known(ordinal);
}

int cuDeviceGetUuid_v2(unsigned char uuid[16], int ordinal) {
    if (!known(ordinal)) memcpy(uuid, uuid_bytes(device_at(ordinal)), 16);
    return known(ordinal);
}

int cuDeviceGetUuid(unsigned char uuid[16], int ordinal) { return cuDeviceGetUuid_v2(uuid, ordinal); }

int cuDeviceGetPCIBusId(char *id, int size, int ordinal) {
    if (!known(ordinal)) snprintf(id, size, "0000:%02X:00.0", PCI_BUS(device_at(ordinal)));
    return known(ordinal);
}

/* ---- Contexts: only primary ones, which last as long as the process ---- */

int cuDevicePrimaryCtxRetain(char **handle, int ordinal) {
    int error = known(ordinal) ?: create_context(ordinal);
    if (!error) *handle = contexts + ordinal;
    return error;
}

int cuDevicePrimaryCtxGetState(int ordinal, unsigned *flags, int *active) {
    if (!known(ordinal)) *flags = 0, *active = has_account(device_at(ordinal));
    return known(ordinal);
}

int cuDevicePrimaryCtxRelease_v2(int ordinal) { return known(ordinal); }
int cuCtxSetCurrent(char *handle) { current_ordinal = handle ? handle - contexts : -1; return started(); }
int cuCtxGetCurrent(char **handle) { *handle = current_ordinal < 0 ? NULL : contexts + current_ordinal; return started(); }
int cuCtxGetDevice(int *ordinal) { *ordinal = current_ordinal; return started() ?: *ordinal < 0 ? NO_CONTEXT : OK; }
int cuCtxSynchronize(void) { return context(); }

/* ---- Memory ---- */

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    int error = context();
    if (!error) *available = free_bytes(device_at(current_ordinal)), *total = capacity(device_at(current_ordinal));
    return error;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
    return context() ?: !bytes ? INVALID : (*address = allocate(device_at(current_ordinal), bytes)) ? OK : NO_MEMORY;
}

int cuMemFree_v2(void *address) { return context() ?: release(address) ? OK : INVALID; }

/* The rest serve PyTorch's expandable_segments:True. */
typedef struct { int type, handle_types, location_type, ordinal; } Properties;

int cuMemCreate(void **handle, size_t bytes, const Properties *properties, unsigned long long flags) {
    int ordinal = properties->ordinal;
    return context_error(ordinal) ?: (*handle = allocate(device_at(ordinal), bytes)) ? OK : NO_MEMORY;
}

int cuMemRelease(void *handle) { return release(handle) ? OK : INVALID; }
int cuMemAddressReserve(void **address, size_t bytes) { return (*address = address_space(bytes)) ? OK : NO_MEMORY; }
int cuMemAddressFree(void *address, size_t bytes) { return munmap(address, bytes) ? INVALID : OK; }
int cuMemMap(void) { return OK; }
int cuMemUnmap(void) { return OK; }
int cuMemSetAccess(void) { return OK; }
