/* A libnvidia-ml.so.1 with two devices, for the real pynvml to load.
 *
 * The folder $FAKE_NVML holds its state. A file "DEVICE-PID" says how many bytes that process holds, or -1 for
 * "not available". A file "hang" makes memory queries block, and "no-driver" makes initialising fail.
 * Device 1 is like one with unified memory: it has no memory or utilisation figures of its own.
 */
#include <dirent.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OK = 0, NOT_SUPPORTED = 3, TOO_SMALL = 7, NO_DRIVER = 9, MAX_PROCESSES = 64 };
static const unsigned long long CAPACITY = 16ULL << 30, RESERVED = 256ULL << 20;

typedef struct { unsigned long long total, free, used; } Memory;
typedef struct { unsigned pid; long long bytes; unsigned gpu_instance, compute_instance; } Process;

static FILE *open_state(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_NVML"), name);
    return fopen(path, "r");
}

static int flagged(const char *name) {
    FILE *file = open_state(name);
    if (file) fclose(file);
    return file != NULL;
}

static int number_of(void *device) { return (int)(intptr_t)device - 1; }

static unsigned list_processes(void *device, Process *found) {
    unsigned count = 0;
    DIR *folder = opendir(getenv("FAKE_NVML"));
    for (struct dirent *entry; count < MAX_PROCESSES && (entry = readdir(folder));) {
        int number;
        Process process = {0};
        if (sscanf(entry->d_name, "%d-%u", &number, &process.pid) != 2 || number != number_of(device)) continue;
        FILE *file = open_state(entry->d_name);
        if (!file) continue;
        if (fscanf(file, "%lld", &process.bytes) == 1) found[count++] = process;
        fclose(file);
    }
    closedir(folder);
    return count;
}

int nvmlInitWithFlags(unsigned flags) { return flagged("no-driver") ? NO_DRIVER : OK; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return OK; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device) { *device = (void *)(intptr_t)(index + 1); return OK; }
int nvmlDeviceGetName(void *device, char *text, unsigned size) { snprintf(text, size, "Fake GPU"); return OK; }

int nvmlDeviceGetUUID(void *device, char *text, unsigned size) {
    snprintf(text, size, "GPU-fake-%d", number_of(device));
    return OK;
}

int nvmlDeviceGetUtilizationRates(void *device, unsigned *rates) {
    rates[0] = 40, rates[1] = 10;
    return number_of(device) ? NOT_SUPPORTED : OK;
}

int nvmlDeviceGetMemoryInfo(void *device, Memory *memory) {
    Process processes[MAX_PROCESSES];
    while (flagged("hang")) usleep(50000);
    if (number_of(device)) return NOT_SUPPORTED;
    memory->total = CAPACITY, memory->used = RESERVED;
    for (unsigned index = list_processes(device, processes); index--;)
        if (processes[index].bytes > 0) memory->used += processes[index].bytes;
    memory->free = CAPACITY - memory->used;
    return OK;
}

int nvmlDeviceGetComputeRunningProcesses_v3(void *device, unsigned *count, Process *out) {
    Process processes[MAX_PROCESSES];
    unsigned room = *count;
    *count = list_processes(device, processes);
    if (*count > room) return TOO_SMALL;
    for (unsigned index = 0; index < *count; index++) out[index] = processes[index];
    return OK;
}
