"""--fit, which keeps a heavy test waiting until there is room for it."""
