"""An operation needs its operands on one device. Can these two be?"""

from enum import Enum, auto

from codemods.devices.terms import CURRENT_GPU, Either, Named, Special, Term, Witnessed, parse


class Relation(Enum):
    SAME = auto()
    DIFFERENT = auto()
    DEPENDS = auto()  # on a GPU's number that the user gives
    UNKNOWN = auto()


def with_a_gpu(term: Term) -> Term:
    """The term in the run that the analysis models, in which each test for a GPU succeeds."""
    while type(term) is Either:
        term = term.taken
    return (parse(term.text) or term) if type(term) is Witnessed else term


def relation(first: Term, second: Term) -> Relation:
    a, b = with_a_gpu(first), with_a_gpu(second)
    if a == b:
        return Relation.UNKNOWN if a is Special.UNKNOWN else Relation.SAME
    if type(a) is not Named or type(b) is not Named:
        return Relation.UNKNOWN
    if a.backend != b.backend or (type(a.number) is int and type(b.number) is int):
        return Relation.DIFFERENT
    return Relation.UNKNOWN if CURRENT_GPU in (a, b) else Relation.DEPENDS
