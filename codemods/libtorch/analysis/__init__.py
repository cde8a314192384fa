"""What a libtorch program does: where its modules go, and where its tensors live and meet."""
