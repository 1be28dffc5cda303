"""The 6502 CPU, the LLVM IR builder and the native code cache that the compiled Atari and NES share."""
