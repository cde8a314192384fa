"""The analysis and the rules for C++ programs that use libtorch."""
