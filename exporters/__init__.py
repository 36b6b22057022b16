"""One module for each output. They read only the model's plain data."""
