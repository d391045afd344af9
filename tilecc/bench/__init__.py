"""What `tilecc bench` and the scripts in benchmarks/ measure with."""
