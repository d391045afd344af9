"""Loads PTX, enforces a manifest at each launch, and keeps memory alive and ordered while it is in use."""
