/* One process's view of CUDA, common to the runtime and the driver: its devices, contexts and sticky error. */
#include "fake_gpu.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

__thread int current_ordinal = -1;
static int visible[MAX_DEVICES], visible_count, initialized, poisoned;

/* The device that an entry of CUDA_VISIBLE_DEVICES names, or -1. */
static int device_named(const char *entry) {
    char *end, uuid[UUID_SIZE];
    long index = strtol(entry, &end, 10);
    if (end != entry) return index >= 0 && index < device_count() ? index : -1;
    int found = -1;
    for (int device = 0; device < device_count() && strlen(entry) >= 4; device++) {
        uuid_text(device, *entry == 'M' && device_flagged("mig", device), uuid);
        if (strncmp(uuid, entry, strlen(entry))) continue;
        if (found >= 0) return -1; /* an ambiguous prefix */
        found = device;
    }
    return found;
}

/* As in CUDA, the variable is read once, and the list ends at the first entry that names no device. */
static void choose_devices(void) {
    const char *setting = getenv("CUDA_VISIBLE_DEVICES");
    char *entries = strdup(setting ?: "0,1,2,3,4,5,6,7"), *rest = entries;
    for (int device; rest && visible_count < MAX_DEVICES && (device = device_named(strsep(&rest, ","))) >= 0;)
        visible[visible_count++] = device;
    free(entries);
    initialized = visible_count > 0;
}

int initialize(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, choose_devices);
    return initialized ? OK : NO_DEVICE;
}

int is_initialized(void) { return initialized; }
int ordinal_count(void) { return initialize() ? 0 : visible_count; }
int device_at(int ordinal) { return ordinal >= 0 && ordinal < ordinal_count() ? visible[ordinal] : -1; }

int create_context(int ordinal) {
    int device = device_at(ordinal);
    if (device < 0) return initialize() ?: BAD_DEVICE;
    if (device_flagged("lost", device)) return LAUNCH_FAILED;
    return open_account(device) ? OK : NO_MEMORY;
}

/* What a call that needs a working context returns. */
int context_error(int ordinal) { return poisoned ? ILLEGAL_ADDRESS : create_context(ordinal); }

/* Stands for a kernel that reads out of bounds. */
void fake_gpu_illegal_access(void) {
    int xids = open_state("xids", O_WRONLY | O_APPEND);
    poisoned = 1;
    if (xids < 0) return;
    dprintf(xids, "%d 31\n", device_at(current_ordinal < 0 ? 0 : current_ordinal));
    close(xids);
}
