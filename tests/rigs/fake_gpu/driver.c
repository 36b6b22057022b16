/* The CUDA driver's (libcuda.so.1) devices, contexts and memory. A CUdevice is an ordinal. */
#include "fake_gpu.h"

#include <sys/mman.h>

#define PCI_BUS_ATTRIBUTE 33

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
int driver_context(void) { return started() ?: current_ordinal < 0 ? NO_CONTEXT : context_error(current_ordinal); }

/* ---- Devices ---- */

int cuInit(unsigned flags) { return initialize(); }
int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return OK; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return known(ordinal); }
int cuDeviceGetName(char *name, int size, int ordinal) { snprintf(name, size, NAME); return known(ordinal); }

/* By CUdevice_attribute. XLA divides by several of these. The rest are 0. */
int cuDeviceGetAttribute(int *value, unsigned attribute, int ordinal) {
    static const int ATTRIBUTES[] = {
        [1 ... 4] = 1024,                            /* threads a block */
        [5 ... 7] = 65535,                           /* blocks a grid */
        [8] = 49152, [81] = 49152, [97] = 49152,     /* shared memory */
        [10] = 32,                                   /* warp size */
        [12] = 65536, [82] = 65536,                  /* registers */
        [13] = 1000000, [36] = 1000000,              /* clocks in kHz */
        [16] = 1, [39] = 2048, [106] = 32,           /* multiprocessors, and the threads and blocks of each */
        [37] = 256, [38] = 1 << 20,                  /* memory bus width and L2 cache */
        [75] = 8,                                    /* compute capability */
        [102] = 1,                                   /* virtual memory management, which XLA requires */
    };
    *value = attribute < sizeof ATTRIBUTES / sizeof *ATTRIBUTES ? ATTRIBUTES[attribute] : 0;
    if (attribute == PCI_BUS_ATTRIBUTE) *value = PCI_BUS(device_at(ordinal));
    return known(ordinal);
}

int cuDeviceCanAccessPeer(int *can, int ordinal, int peer) { *can = 0; return known(ordinal); }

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

int cuDevicePrimaryCtxSetFlags_v2(int ordinal, unsigned flags) { return known(ordinal); }
int cuDevicePrimaryCtxRelease_v2(int ordinal) { return known(ordinal); }
int cuCtxSetCurrent(char *handle) { current_ordinal = handle ? handle - contexts : -1; return started(); }
int cuCtxGetDevice(int *ordinal) { *ordinal = current_ordinal; return started() ?: *ordinal < 0 ? NO_CONTEXT : OK; }
int cuCtxSynchronize(void) { return driver_context(); }

int cuCtxGetCurrent(char **handle) {
    *handle = current_ordinal < 0 ? NULL : contexts + current_ordinal;
    return started();
}

/* ---- Memory ---- */

int cuMemGetInfo_v2(size_t *available, size_t *total) {
    int error = driver_context();
    if (!error) *available = free_bytes(device_at(current_ordinal)), *total = capacity(device_at(current_ordinal));
    return error;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
    int error = driver_context() ?: bytes ? OK : INVALID;
    return error ?: (*address = allocate(device_at(current_ordinal), bytes)) ? OK : NO_MEMORY;
}

int cuMemFree_v2(void *address) { return driver_context() ?: release(address) ? OK : INVALID; }

/* The rest serve XLA, and PyTorch's expandable_segments:True. */
typedef struct { int type, handle_types, location_type, ordinal; } Properties;

int cuMemCreate(void **handle, size_t bytes, const Properties *properties, unsigned long long flags) {
    int ordinal = properties->ordinal;
    return context_error(ordinal) ?: (*handle = allocate(device_at(ordinal), bytes)) ? OK : NO_MEMORY;
}

int cuMemRelease(void *handle) { return release(handle) ? OK : INVALID; }
int cuMemAddressReserve(void **address, size_t bytes) { return (*address = address_space(bytes)) ? OK : NO_MEMORY; }
int cuMemAddressFree(void *address, size_t bytes) { return munmap(address, bytes) ? INVALID : OK; }
int cuMemGetAllocationGranularity(size_t *bytes) { *bytes = GRANULE; return OK; }
int cuMemMap(void) { return OK; }
int cuMemUnmap(void) { return OK; }
int cuMemSetAccess(void) { return OK; }
