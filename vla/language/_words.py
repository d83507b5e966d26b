"""Splits a sentence into words, and mends small typos."""

import re
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass, replace

from vla.language._request import Unread
from vla_configs.solids import COLOURS, DISH_SHAPES, OBJECT_SHAPES
from vla_safety.errors import InputError

MOST_CHARACTERS = 1000
_MOST_QUOTED = 6  # words

# Quotes, brackets and the hyphen within a word only separate. Any other sign counts as a word.
_WORD = re.compile(r"""[^\W_]+|--?>|=>|(?<!\w)-|-(?!\w)|[^\w\s'"`\u2018\u2019\u201c\u201d()-]""")
_NUMBERING = re.compile(r"(?<!\S)(?:step )?(\d\d?)[.):](?=\s)")
_IDLE = {"please", *"\U0001f44d\U0001f642\U0001f60a\U0001f64f"}  # thumbs up, smiles and thanks
_HESITATION = re.compile(r",? ?\b(um+|erm|(?<!uh\W)uh(?!\Wuh))\b,?|\bthe (?=the\b)")  # "uh-uh" is a no
_RUN_TOGETHER = re.compile(r"\b(?:(what|where|that)(s)\b|(pick)(up)(?= (?:the|an?|my|that|this) ))")
_NOUNS = (*OBJECT_SHAPES, *DISH_SHAPES, "cube", "sphere")
_OFTEN_TYPED = (*COLOURS, *_NOUNS, *(f"{noun}s" for noun in _NOUNS), "table", "every", "everything", "except")
_OFTEN_TYPED += ("put", "place", "move", "stack", "pick", "take", "the", "then", "and", "into", "onto")
_OFTEN_TYPED += ("please", "inside", "should", "could", "transfer", "drop", "grab", "belongs")
_NO_TYPOS = {"bow", "bows", "cub", "cubs", "reed", "pace", "pate", "sack", "tale", "pic", "bloc", "expect"}
_NO_TYPOS |= {"cue", "cues", "putt", "tales", "pates", "cold", "gab", "garb", "pleas", "dop"}


@dataclass(frozen=True)
class Word:
    """A word or a sign, with where it stands in its sentence."""

    text: str
    start: int
    end: int


@dataclass(frozen=True)
class Utterance:
    """A text in lower case, and its words without "please" and "um"."""

    text: str
    words: tuple[Word, ...]

    @staticmethod
    def of(text: str) -> "Utterance":
        if len(text) > MOST_CHARACTERS:
            raise InputError(
                f"the request has {len(text)} characters and the limit is {MOST_CHARACTERS}; shorten it"
            )
        text = unicodedata.normalize("NFKC", text).casefold()
        text = _RUN_TOGETHER.sub(lambda match: " ".join(filter(None, match.groups())), text)
        text = _HESITATION.sub(" ", _without_numbering(text))
        found = (Word(match[0], *match.span()) for match in _WORD.finditer(text))
        return Utterance(text, tuple(word for word in found if word.text not in _IDLE))

    def mended(self, known: Collection[str]) -> "Utterance":
        words = (word if word.text in known else replace(word, text=_meant(word.text)) for word in self.words)
        return Utterance(self.text, tuple(words))

    @property
    def typos(self) -> tuple[tuple[str, str], ...]:
        pairs = ((self.text[word.start : word.end], word.text) for word in self.words)
        return tuple(dict.fromkeys(pair for pair in pairs if pair[0] != pair[1]))

    def unread(self, start: int) -> Unread:
        """The question about the words from `start` on."""
        example = 'what should go where? Say it as in "put the red block in the blue bowl"'
        if start == len(self.words):
            return Unread(f"the request ends too soon; {example}")
        return Unread(f"I do not understand {self.quote_from(start)!r}; {example}")

    def quote_from(self, start: int) -> str:
        """A few words, as they were typed."""
        words = self.words[start:][:_MOST_QUOTED]
        return " ".join(self.text[words[0].start : words[-1].end].split())


def words_of(text: str) -> list[str]:
    """In lower case, with no signs and no "please". Raises `InputError` if the text is too long."""
    return [word.text for word in Utterance.of(text).words if word.text.isalnum()]


def _without_numbering(text: str) -> str:
    """Steps that are numbered from 1 are just a sequence."""
    numbers = [int(number) for number in _NUMBERING.findall(text)]
    is_list = _NUMBERING.match(text.lstrip()) and numbers == list(range(1, len(numbers) + 1))
    return _NUMBERING.sub(";", text) if is_list else text


def _slips(word: str) -> set[str]:
    """With two letters swapped, or one doubled or left out. Another letter too often makes another word."""
    inner = range(1, len(word))
    slips = {word[:i] + word[i + 1 :] for i in inner} | {
        word[:i] + word[i - 1 :] for i in (*inner, len(word))
    }
    slips |= {word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in inner[:-1]}
    return {slip for slip in slips if len(slip) > 2} - _NO_TYPOS


_SLIPS = {word: _slips(word) for word in _OFTEN_TYPED}


def _meant(typed: str) -> str:
    fitting = [word for word, slips in _SLIPS.items() if typed in slips]
    return fitting[0] if len(fitting) == 1 else typed
