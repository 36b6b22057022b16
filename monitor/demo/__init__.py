"""The suite that `civitals demo` runs."""
