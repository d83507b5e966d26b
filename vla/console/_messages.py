"""All that a page may send."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from vla.console._controls import Button

_Metres = Annotated[float, Field(ge=-100, le=100)]
_Point = tuple[_Metres, _Metres]
_MOST_POINTS = 8


class _Strict(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class _Question(_Strict):
    id: int  # comes back with the reply


class AskForPlan(_Question):
    """The page asks how an instruction would be done."""

    what: Literal["preview"]
    instruction: str
    points: list[_Point] = Field(max_length=_MOST_POINTS)


class Teach(_Question):
    """The page names the object at a point."""

    what: Literal["teach"]
    name: str = Field(max_length=60)
    point: _Point


class Episodes(_Question):
    """The page asks for the `Listing`."""

    what: Literal["episodes"]


class Restore(_Question):
    """The page asks for what was removed to be put back."""

    what: Literal["restore"]


class AboutEpisode(_Question):
    """A question about one episode. Numbers shift at a deletion, so `key` says which the page has in view."""

    episode: int = Field(ge=0)
    key: str


class EpisodeFrame(AboutEpisode):
    """The page asks for a recorded picture."""

    what: Literal["picture"]
    frame: int | None = Field(default=None, ge=0)  # by default a thumbnail


class Relabel(AboutEpisode):
    """The page changes an episode's instruction or outcome."""

    what: Literal["relabel"]
    instruction: str | None = None
    success: bool | None = None


class Remove(AboutEpisode):
    """The page deletes an episode."""

    what: Literal["remove"]


class NextPair(_Question):
    """The page asks for two attempts to compare."""

    what: Literal["pair"]


class Prefer(_Question):
    """The page says which of two attempts is better. Episodes go by their keys."""

    what: Literal["prefer"]
    better: str
    worse: str
    tie: bool = False


class TakeBack(_Question):
    """The page withdraws its last preference."""

    what: Literal["take_back"]


Question = (
    AskForPlan | Teach | Episodes | Restore | EpisodeFrame | Relabel | Remove | NextPair | Prefer | TakeBack
)


class Message(_Strict):
    """All that the page may send at once."""

    seen: float  # the `time` of the newest status that the page has shown
    pictured: float | None = None  # when its oldest picture was taken; a visitor that never says gets none
    axes: list[Annotated[float, Field(ge=-1, le=1)]] | None = Field(default=None, min_length=6, max_length=6)
    press: Button | None = None
    instruction: str | None = None  # with a press, the two are taken or refused together
    points: list[_Point] = Field(default=[], max_length=_MOST_POINTS)
    seat: Literal["take", "leave"] | None = None
    ask: Annotated[Question, Field(discriminator="what")] | None = None
