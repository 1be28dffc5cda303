"""Vector emulators: batches of deterministic environments, without any preprocessing protocol."""
