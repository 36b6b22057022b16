"""--test-timeout and --test-memory, which end one test and let the others run."""
