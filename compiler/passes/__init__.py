"""One pass a file. `tilecc.compiler.pipeline` gives their order."""
