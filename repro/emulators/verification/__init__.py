"""Frame-by-frame comparison of the compiled emulators with the reference emulators."""
