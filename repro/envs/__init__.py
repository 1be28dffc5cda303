"""The preprocessing layer over vector emulators, the RAM maps, and the Gymnasium adapters."""
