"""`lower-tiles`: each tile becomes one fragment a thread, and each tile op the thread's part in it."""
