/* Who holds how much of each device. Device memory is counted, never backed.
 *
 * The ledger is an empty file, and the accounts are POSIX record locks on it: a process holding N bytes locks N
 * bytes at the start of its own slot. The kernel drops the lock however the process ends, and names its owner to
 * any reader, in the reader's pid namespace. gpu.py reads the same slots. */
#include "fake_gpu.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#define CONTEXT_BYTES (100 * MIB)
/* Slots from 1 are accounts; slot 0 serialises changes. */
#define SLOT_START(device, slot) ((off_t)((device) * (MAX_PROCESSES + 1) + (slot)) << 48)

typedef struct Block { void *address; size_t bytes; int device; struct Block *next; } Block;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;    /* guards the next two */
static struct { int slot; size_t bytes; } mine[MAX_DEVICES]; /* slot is 0 until there is a context */
static Block *blocks;
static int ledger_file = -1;

static void forget_parent(void) { /* a forked child inherits no locks */
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memset(mine, 0, sizeof mine);
    blocks = NULL;
}

static void open_ledger(void) {
    ledger_file = open_state("ledger", O_RDWR);
    pthread_atfork(NULL, NULL, forget_parent);
}

static int ledger(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_ledger);
    return ledger_file;
}

static int lock(int command, short type, off_t start, off_t length) {
    struct flock range = {.l_type = type, .l_start = start, .l_len = length};
    while (fcntl(ledger(), command, &range))
        if (errno != EINTR) return 0;
    return 1;
}

/* F_OFD_GETLK, unlike F_GETLK, reports our own account too. */
unsigned list_accounts(int device, Account list[MAX_PROCESSES]) {
    unsigned count = 0;
    for (int slot = 1; slot <= MAX_PROCESSES; slot++) {
        struct flock range = {.l_type = F_WRLCK, .l_start = SLOT_START(device, slot), .l_len = 1};
        if (!fcntl(ledger(), F_OFD_GETLK, &range) && range.l_type != F_UNLCK)
            list[count++] = (Account){range.l_pid, range.l_len};
    }
    return count;
}

size_t free_bytes(int device) {
    Account list[MAX_PROCESSES];
    size_t used = 0;
    for (unsigned i = list_accounts(device, list); i--;) used += list[i].bytes;
    return used < capacity(device) ? capacity(device) - used : 0;
}

/* Adds to this process's account, opening one if need be. Call with the mutex held. */
static int charge(int device, size_t bytes) {
    if (!lock(F_SETLKW, F_WRLCK, SLOT_START(device, 0), 1)) return 0;
    int done = 0;
    if (bytes <= free_bytes(device))
        for (int slot = mine[device].slot ?: 1; slot <= MAX_PROCESSES && !done; slot++)
            if ((done = lock(F_SETLK, F_WRLCK, SLOT_START(device, slot), mine[device].bytes + bytes)))
                mine[device].slot = slot, mine[device].bytes += bytes;
    lock(F_SETLK, F_UNLCK, SLOT_START(device, 0), 1);
    return done;
}

int has_account(int device) { return mine[device].slot != 0; }

int open_account(int device) {
    pthread_mutex_lock(&mutex);
    int done = has_account(device) || charge(device, CONTEXT_BYTES);
    pthread_mutex_unlock(&mutex);
    return done;
}

void *address_space(size_t bytes) {
    void *address = mmap(NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return address == MAP_FAILED ? NULL : address;
}

void *allocate(int device, size_t bytes) {
    if (!open_account(device) || bytes > capacity(device)) return NULL;
    bytes = (bytes + GRANULE - 1) / GRANULE * GRANULE;
    Block *block = malloc(sizeof *block);
    void *address = address_space(bytes);
    pthread_mutex_lock(&mutex);
    int done = block && address && charge(device, bytes);
    if (done) *block = (Block){address, bytes, device, blocks}, blocks = block;
    pthread_mutex_unlock(&mutex);
    if (done) return address;
    if (address) munmap(address, bytes);
    free(block);
    return NULL;
}

int release(void *address) {
    pthread_mutex_lock(&mutex);
    Block **link = &blocks;
    while (*link && (*link)->address != address) link = &(*link)->next;
    Block *block = *link;
    int found = block != NULL;
    if (found) {
        int device = block->device;
        *link = block->next;
        mine[device].bytes -= block->bytes;
        lock(F_SETLK, F_UNLCK, SLOT_START(device, mine[device].slot) + mine[device].bytes, block->bytes);
        munmap(address, block->bytes);
        free(block);
    }
    pthread_mutex_unlock(&mutex);
    return found;
}
