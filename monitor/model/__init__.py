"""Plain data that the other parts pass between them. Times are CLOCK_MONOTONIC seconds."""
