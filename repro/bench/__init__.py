"""`repro bench`: times each component and its baseline in the same run, so that ratios are robust to host noise."""
