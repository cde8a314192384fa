"""The two ways in which a measurement is not made."""


class SetupError(Exception):
    """A build, a clone or a table cannot be had. It stops the command."""


class RunFailed(Exception):
    """devfix gave no report. It is listed as a failure, and the other runs go on."""
