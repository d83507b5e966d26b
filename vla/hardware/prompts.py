"""How a procedure at a real arm speaks to the person there."""

from collections.abc import Callable

# Asks a person to do something, and keeps calling its second argument until that is done.
Ask = Callable[[str, Callable[[], object] | None], None]
