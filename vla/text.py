"""Makes other people's text safe to show: instructions, file names, notes, and what servers say."""

import re

# Control characters but tab and newline, marks that reorder or break lines, and bytes that were not UTF-8.
_ACTIVE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LOGIN = re.compile(r'(?<=://)[^/\s"]+@')


def printable(text: str) -> str:
    r"""With whatever a terminal would act on spelt out, as in `\x1b[2J`, and with no URL's password."""
    return _ACTIVE.sub(lambda found: ascii(found[0])[1:-1], without_passwords(text))


def one_line(text: str) -> str:
    """Printable, and unable to pass for a further line of ours."""
    return printable(text).replace("\n", r"\n")


def without_passwords(text: str) -> str:
    """With `***` for the user and password of each URL. JSON stays JSON."""
    return _LOGIN.sub("***@", text)
