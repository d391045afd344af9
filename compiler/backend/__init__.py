"""Lowered SIMT IR to LLVM IR, PTX and cubin."""
