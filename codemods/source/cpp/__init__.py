"""C++ as tree-sitter reads it. There is no preprocessor, so a tree may hold errors."""
