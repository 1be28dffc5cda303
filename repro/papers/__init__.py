"""One package per paper. No paper imports another."""
