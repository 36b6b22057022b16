"""For each kind of wait, what to call it and how it is mended, in each runtime's own terms."""

UNKNOWN = "Find what it waits for{at}: a lock, a queue, a child or the network.\nMore time won't help a deadlock."
_NETWORK = "Give the call{at} a timeout, and see why the other end doesn't answer.\nIf that is a real service, mock it."
_WORDS = {  # the advice is Python's or Go's, unless the next table has its own
    "lock": ("waits for a lock", "Find who holds the lock that it wants{at}, and make every path release it."),
    "shared_lock": (
        "waits for a lock that processes share",
        "Make every path release the lock that it wants{at}.\nA process that is killed while it holds one never does.",
    ),
    "file_lock": (
        "waits for a lock on a file",
        "Close or unlock the file that it wants{at} wherever it was locked before: in an earlier test, or in a child.",
    ),
    "event": (
        "waits for an event or a condition",
        "Whatever should wake it{at} has failed, or came too early.\nSet the event in a `finally`, and give the wait a "
        "timeout.",
    ),
    "queue_get": (
        "waits for an item on an empty queue",
        "Make the producer put a last item that says stop, even when it fails, or give get(){at} a timeout.",
    ),
    "queue_put": (
        "waits for room in a full queue",
        "Keep reading the queue that it fills{at}, or lift its size limit.",
    ),
    "queue_join": (
        "waits for a queue's items to be done",
        "A consumer of the queue{at} has died, or skips task_done().\nCall that in a `finally`.",
    ),
    "pipe_write": (
        "is stuck writing to a full pipe that nobody reads",
        "Read the pipe before you wait for its writer, or send the output to a file.\nIn Python, use communicate() in "
        "place of wait(), and empty a queue before join().",
    ),
    "pipe_read": (
        "waits for input from a pipe",
        "Nothing is written to the pipe that it reads{at}.\nFlush what is sent, close every writing end when done, "
        "and give a child that may ask for input stdin=DEVNULL.",
    ),
    "output": (
        "waits for the end of a child's output",
        "A process that the child started may still hold the pipe open.\nRedirect that one's output, or start the "
        "child{at} with start_new_session=True and kill its whole process group.",
    ),
    "pool": (
        "waits for a multiprocessing pool in which no task is running",
        "A pool waits for ever for a task whose worker died, or whose result or error can't be unpickled.\nUse "
        "ProcessPoolExecutor{at}, which raises an error instead.",
    ),
    "child": (
        "waits for a child process",
        "Make the child end: terminate it{at}, and kill it if a wait with a timeout fails.",
    ),
    "channel_send": (
        "waits to send on a channel",
        "Nobody receives from the channel{at} any more.\nGive it a buffer, or send in a select that also sees a done "
        "channel or a context.",
    ),
    "channel_receive": (
        "waits to receive from a channel",
        "Nobody sends on the channel{at}, or closes it.\nClose it with `defer`, or receive in a select with a timeout.",
    ),
    "native_call": ("is blocked in a native call", UNKNOWN),
    "latch": (
        "waits for a CountDownLatch",
        "Whatever should count it down has failed, or never ran.\nCall countDown() in a `finally`, and give "
        "await(){at} a timeout.",
    ),
    "barrier": (
        "waits for other threads at a barrier",
        "Fewer threads arrive{at} than the barrier was made for.\nSee which one failed, and give await() a timeout.",
    ),
    "semaphore": (
        "waits for a semaphore",
        "No permit is left{at}. Call release() in a `finally`.",
    ),
    "class_init": (
        "waits for a class that another thread is initializing",
        "A static initializer is waiting for another thread, which needs its class{at}.\nMove that work out of it.",
    ),
    "unclosed_pool": (
        "is idle in an executor or a timer, and keeps the JVM from exiting",
        "Call shutdown() on the executor, or cancel() on the timer, once the work is done.",
    ),
    "socket": ("waits on a socket", _NETWORK),
    "poll": ("waits on a socket or a pipe", _NETWORK),
    "sleep": (
        "sleeps",
        "It waits or retries{at} for something that doesn't come.\nGive the wait a deadline, and shorten or mock the "
        "delay in tests.",
    ),
    "event_loop": (
        "awaits something that never completes",
        "Put asyncio.wait_for() around what it awaits{at}, and cancel the tasks that it leaves.\nA task that it "
        "depends on may have failed unseen.",
    ),
}
_FOR_ITS_OWN = {"future": "waits for a future", "thread": "waits for a thread to end"}
_CONDITION = (
    "Whatever should wake it{at} has failed, or came too early.\nWait in a loop that checks the condition, and give "
    "the wait a timeout."
)
_ADVICE_IN = {
    "node": {
        "event_loop": (
            "A promise that it awaits never settles, or `done` is never called.\nMake every path resolve or reject it, "
            "on an error too. With fake timers, advance them."
        ),
        "child": (
            "execSync and spawnSync block Node, so that no test timeout can fire.\nGive the call{at} a `timeout` "
            "option, and see why the child doesn't end."
        ),
        "native_call": (
            "A synchronous call{at} blocks Node, so that no test timeout can fire.\nLook for Atomics.wait, execSync, a "
            "read from a pipe or a native addon, and give it a timeout or use its asynchronous form."
        ),
        "pipe_write": "Read the child's stdout and stderr while it runs, or start it with stdio: 'ignore'.",
        "pipe_read": "Nothing is written to the pipe that it reads{at}.\nEnd a child's stdin, or use stdio: 'ignore'.",
    },
    "go": {
        "lock": "Find who holds the mutex that it wants{at}, which may be itself. Unlock it with `defer`.",
        "thread": "A goroutine that it waits for{at} never calls Done().\nMake each one end, and `defer` that call.",
        "event": _CONDITION,
        "socket": "Give the call{at} a deadline, and see why the other end doesn't answer.\n"
        "If that is a real service, mock it.",
    },
    "native": {
        "lock": "See whether it holds the lock that it wants{at} already, or threads take locks in opposite orders.",
        "event": _CONDITION,
        "channel_receive": "A sender of the channel{at} lives on, and sends nothing. Drop it, or use recv_timeout().",
    },
    "jvm": {
        "lock": "Find who holds the lock that it wants{at}. Call unlock() in a `finally`.",
        "event": _CONDITION,
        "future": (
            "Nothing completes the future{at}, or its task is queued behind others.\nComplete it on an error too, "
            "never wait for a task from within its own pool, and give get() a timeout."
        ),
        "thread": "Tell the thread to stop before join(){at}, as with interrupt(), and give join() a timeout.",
        "queue_get": (
            "Make the producer put a last item that says stop, even when it fails, or use poll() with a timeout{at}."
        ),
        "child": "Make the child end: give waitFor(){at} a timeout, and then call destroyForcibly().",
        "pipe_write": "Read the child's output before waitFor(), or send it to a file with redirectOutput().",
        "pipe_read": "Nothing is written to the pipe that it reads{at}.\nClose a child's getOutputStream() when done.",
        "socket": "Set a timeout for the call{at}, as with setSoTimeout(), and see why the other end doesn't answer.\n"
        "If that is a real service, mock it.",
    },
}


def words_for(wait: str, runtime: str) -> tuple[str, str]:
    """What it does, if known, and the advice. `{at}` stands for the project's line, and a second line is detail."""
    doing, advice = _WORDS.get(wait, (_FOR_ITS_OWN.get(wait, "") if runtime == "jvm" else "", UNKNOWN))
    return doing, _ADVICE_IN.get(runtime, {}).get(wait, advice)
