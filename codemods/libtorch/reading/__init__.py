"""What C++ code says: its declarations, and what its names and expressions mean."""
