"""Listens in on a function of another package."""

import functools
from collections.abc import Callable
from typing import Any


def call_first(owner: object, name: str, listener: Callable[..., object]) -> None:
    """`listener` gets the arguments of each call, before the function does."""
    function = getattr(owner, name)

    @functools.wraps(function)
    def heard(*args: Any, **kwargs: Any) -> Any:
        listener(*args, **kwargs)
        return function(*args, **kwargs)

    setattr(owner, name, heard)
