"""What a released surface has that the current one lacks. Both are plain data.

A dict or a list may gain entries, and any other value must stay. Two keys have their own rule:
`parameters` is a signature, and `required` may only shrink.
"""

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")
_VARIADIC = ("VAR_POSITIONAL", "VAR_KEYWORD")


def breaks(released, current, where=""):
    """A sentence for each way in which a user of the release would be let down."""
    if type(released) is not type(current) or not isinstance(released, dict | list):
        if released != current:
            yield f"{where}: was {released!r}, is {current!r}"
    elif isinstance(released, list):
        yield from (f"{where}: {each} is gone" for each in released if each not in current)
    else:
        special = {"parameters": _signature, "required": _required}
        for key, value in released.items():
            if key not in current:
                yield f"{where}: {key} is gone".removeprefix(": ")
            elif key in special and isinstance(value, list):
                yield from special[key](where, value, current[key])
            else:
                yield from breaks(value, current[key], f"{where} {key}".strip())


def _required(where, released, current):
    return (f"{where}: {name} is now required" for name in current if name not in released)


def _signature(where, released, current):
    matched = []
    for position, old in enumerate(released):
        name, kind = old["name"], old["kind"]
        new = _counterpart(old, position, current)
        if new is None:
            yield f"{where}: parameter {name} is gone"
            continue
        matched.append(new)
        if new["kind"] not in (kind, "POSITIONAL_OR_KEYWORD"):
            yield f"{where}: parameter {name} was {kind}, is {new['kind']}"
        elif kind in _POSITIONAL and current.index(new) != position:
            yield f"{where}: parameter {name} has moved"
        if "default" in old and new.get("default") != old["default"]:
            yield f"{where}: parameter {name} no longer defaults to {old['default']}"
    for new in current:
        if new not in matched and "default" not in new and new["kind"] not in _VARIADIC:
            yield f"{where}: parameter {new['name']} is new and required"


def _counterpart(old, position, current):
    """No caller spells the name of a variadic or positional-only parameter."""
    if old["kind"] == "POSITIONAL_ONLY":
        return current[position] if position < len(current) else None
    key = "kind" if old["kind"] in _VARIADIC else "name"
    return next((new for new in current if new[key] == old[key]), None)
