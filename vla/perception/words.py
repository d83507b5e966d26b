"""Names as the two models take them, and the embeddings of the general words, which the package holds."""

import re
from dataclasses import dataclass, fields

import numpy as np
from safetensors import numpy as safetensors

from vla.perception.nouns import COLOURS, HOLDERS, NOUNS, SHAPES
from vla.perception.towers import SHIPPED, Floats, Owl, Siglip
from vla_safety.errors import InputError

LONGEST_NAME = 100  # characters
WORDS = SHIPPED / "words.safetensors"

_ARTICLES = ("a", "an", "the", "my", "some")
_PREPOSITION = re.compile(" (?:of|with|in|on|for) ")
_SHADES = {"gray": "grey", "violet": "purple", "navy": "blue", "crimson": "red", "scarlet": "red"}
_FORMS = {"cube": "block", "sphere": "ball"}
_COLOURED = ("object", "cup", "box", "ball", "towel", "toy")  # a colour is what it adds to these


def plain(name: str) -> str:
    """In lower case, with no article. Raises `InputError` for what cannot be a name."""
    if len(name) > LONGEST_NAME:
        raise InputError(f"a name has {len(name)} characters; use a noun phrase of at most {LONGEST_NAME}")
    words = "".join(each if each.isprintable() else " " for each in name).lower().split()
    phrase = " ".join(words[1:] if words and words[0] in _ARTICLES else words)
    if not any(each.isalnum() for each in phrase):
        raise InputError('a name is empty; say what to find, such as "red mug"')
    return phrase


def _meaning(phrase: str) -> tuple[tuple[int, ...], int | None, bool]:
    """Only the words before a preposition count. The last of them is the noun: an orange is no colour."""
    *adjectives, noun = _PREPOSITION.split(phrase)[0].split()
    shades, form = {_SHADES.get(word, word) for word in adjectives}, _FORMS.get(noun, noun)
    colours = tuple(index for index, colour in enumerate(COLOURS) if colour in shades)
    return colours, SHAPES.index(form) if form in SHAPES else None, noun in HOLDERS


@dataclass(frozen=True)
class EmbeddedName:
    """A noun phrase, embedded."""

    owl: Floats  # (2, 513): alone and in a caption, since each does better on some pictures
    siglip: Floats  # (768,)
    colours: tuple[int, ...]  # those of COLOURS that it asks for
    shape: int | None  # and of SHAPES
    holds: bool  # whether its noun is one of HOLDERS

    @staticmethod
    def read(phrase: str, owl: Owl, siglip: Siglip) -> "EmbeddedName":
        caption = f"a photo of a {phrase}"
        both = np.stack([owl.read(phrase), owl.read(caption)])
        return EmbeddedName(both, siglip.read(f"{caption}."), *_meaning(phrase))


@dataclass(frozen=True)
class GeneralWords:
    """The embeddings of NOUNS, and the direction that each of COLOURS adds to a noun's."""

    owl: Floats  # (2, nouns, 513)
    siglip: Floats  # (nouns, 768)
    colours: Floats  # (colours, 768)

    @staticmethod
    def shipped() -> "GeneralWords":
        return GeneralWords(**{k: v.astype(np.float32) for k, v in safetensors.load_file(WORDS).items()})

    @staticmethod
    def read(owl: Owl, siglip: Siglip) -> "GeneralWords":
        def typical(colour: str) -> Floats:
            phrases = (f"{colour} {noun}".strip() for noun in _COLOURED)
            return np.mean([EmbeddedName.read(phrase, owl, siglip).siglip for phrase in phrases], axis=0)

        nouns = [EmbeddedName.read(noun, owl, siglip) for noun in NOUNS]
        return GeneralWords(
            np.stack([noun.owl for noun in nouns], axis=1),
            np.stack([noun.siglip for noun in nouns]),
            np.stack([typical(colour) for colour in COLOURS]) - typical(""),
        )

    def to_bytes(self) -> bytes:
        return safetensors.save({f.name: getattr(self, f.name).astype(np.float16) for f in fields(self)})

    def noun(self, noun: str) -> EmbeddedName:
        return EmbeddedName(self.owl[:, NOUNS.index(noun)], self.siglip[NOUNS.index(noun)], *_meaning(noun))
