"""`repro reproduce`: run the plan in priority order, and compare each run with its paper's curve."""
