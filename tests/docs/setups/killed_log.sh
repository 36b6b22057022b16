# The log of a job that ended with exit code 137.
cp "$REPOSITORY/tests/data/logs/pytest-killed.log" job.log
