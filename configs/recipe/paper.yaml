# The paper's settings, unchanged.
