"""The command line. Each command imports what it needs when it runs: `run` starts on every job."""
