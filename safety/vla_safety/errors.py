"""The one error that means "the input is wrong", as opposed to "the program is wrong"."""


class InputError(ValueError):
    """Bad input. The message names the cause and the fix, and is fit to show as it is."""
