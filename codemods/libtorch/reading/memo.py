"""Remembers a method's answers for as long as its object lives."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


def memoised(method: F) -> F:
    """`functools.cache` would keep every object, and so every tree, for ever."""
    slot = f"_answers_of_{method.__name__}"

    @wraps(method)
    def remembering(self: object, *arguments: object) -> object:
        answers = vars(self).setdefault(slot, {})
        if arguments not in answers:
            answers[arguments] = method(self, *arguments)
        return answers[arguments]

    return cast(F, remembering)
