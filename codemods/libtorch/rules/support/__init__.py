"""What the C++ rules share."""
