"""Why a libtorch program cannot be put on simulated CUDA."""


class StandinError(Exception):
    """The message gives the cause in one line."""

    def __init__(self, message: str, output: str = "") -> None:
        super().__init__(message)
        self.output = output  # the compiler's errors
