"""Kernel objects: from a Python call to a specialisation, a cached program and a launch."""
