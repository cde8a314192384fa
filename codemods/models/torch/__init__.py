"""The model of PyTorch."""
