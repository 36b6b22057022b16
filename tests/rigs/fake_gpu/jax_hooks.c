/* What keeps JAX on the fake: two libc calls that would lead it past, and a cuDNN that starts. */
#include "fake_gpu.h"

#include <dlfcn.h>
#include <linux/fcntl.h> /* glibc's would declare stat64 */
#include <sys/syscall.h>
#include <unistd.h>

/* JAX skips its CUDA backend unless the driver's device file exists. */
int stat64(const char *path, void *status) {
    if (path && !strcmp(path, "/dev/nvidiactl") && device_count() && !flagged("no-driver")) path = "/dev/null";
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, 0);
}

int __xstat64(int version, const char *path, void *status) { return stat64(path, status); } /* before glibc 2.33 */

/* XLA looks calls up in each library's own handle, where preloading shadows nothing. */
static __attribute__((noinline)) const char *redirect(const char *name, void *caller) {
    Dl_info from, self;
    if (!name || !dladdr(caller, &from) || !dladdr(redirect, &self)) return name;
    int from_xla = strstr(from.dli_fname, "/xla_cuda_plugin.so") != NULL;
    int from_jax = strstr(from.dli_fname, "/jax_cuda13_plugin/") != NULL;
    if (!strcmp(name, "libcudart.so.13") && (from_xla || from_jax)) return self.dli_fname;
    return !strcmp(name, "libcudnn.so.9") && from_xla ? self.dli_fname : name;
}

/* It must end in a tail call (-O2 makes one), since the real dlopen searches its caller's RPATH. */
void *dlopen(const char *name, int flags) {
    void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
    return real(redirect(name, __builtin_return_address(0)), flags);
}

/* The real cuDNN cannot start on the fake, and XLA would log errors that a test might take for the job's. */
int cudnnCreate(void **handle) { *handle = handle; return OK; }
int cudnnDestroy(void *handle) { return OK; }
int cudnnGetProperty(int part, int *value) { *value = part ? 99 : 9; return OK; } /* version 9.99.99 */
