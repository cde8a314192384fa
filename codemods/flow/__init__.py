"""Python's semantics: one function in, its summary and facts out. It knows no library."""
