"""How a version is named: `stock`, `stock@3` or `stock@staging`."""

from service.errors import NotFound, quoted

LIVE = "live"
MAX_VERSION = 2**31 - 1


def split_reference(reference: str) -> tuple[str, int | str]:
    """The model's name, and a version's number or an alias."""
    name, marked, selector = reference.partition("@")
    if selector.isascii() and selector.isdigit() and len(selector) <= 10 and int(selector) <= MAX_VERSION:
        return name, int(selector)
    return name, selector if marked else LIVE


def unknown_model(name: str) -> NotFound:
    return NotFound("model_not_found", f"There is no model {quoted(name)}. GET /models lists them.")


def unknown_version(name: str, selector: int | str) -> NotFound:
    if isinstance(selector, int):
        return NotFound(
            "version_not_found",
            f"Model {quoted(name)} has no version {selector}. GET /models/{{name}}/versions lists them.",
        )
    return NotFound(
        "alias_not_found",
        f"Model {quoted(name)} has no alias {quoted(selector)}. Name a version, as in NAME@1, or set the"
        " alias with PUT /models/{name}/aliases/{alias}.",
    )
