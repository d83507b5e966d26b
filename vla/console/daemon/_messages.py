"""What the daemon is sent, and what it answers. The OpenAPI document is made from these."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StrictFloat

from vla.agent import Grip, Home, MoveTo, Outcome, Step
from vla.agent.requests import MOST_POINTS, Sentence
from vla_configs import Config

_LONGEST_TEXT = 2000  # characters; the reader has a lower limit, with a better message


class Words(Config):
    """A task in words."""

    text: str = Field(min_length=1, max_length=_LONGEST_TEXT, examples=["put the red block in the blue bowl"])
    points: list[tuple[StrictFloat, StrictFloat]] = Field(
        default=[], max_length=MOST_POINTS, description='x and y on the table, for "this" and "there"'
    )


class RunBody(Words):
    """Carry out a task in words."""

    kind: Literal["run"]

    def request(self) -> Sentence:
        return Sentence(self.text, self.points)


class MoveToBody(Config):
    """Take the tool to a pose, in a straight line."""

    kind: Literal["move_to"]
    pose: list[StrictFloat] = Field(
        max_length=7, description="x, y, z in metres, and perhaps a quaternion xyzw", examples=[[0.2, 0, 0.1]]
    )

    def request(self) -> MoveTo:
        return MoveTo(self.pose)


class GripBody(Config):
    """Open or close the gripper."""

    kind: Literal["grip"]
    opening: StrictFloat = Field(ge=0, le=1, description="0 is closed, and 1 open")

    def request(self) -> Grip:
        return Grip(self.opening)


class HomeBody(Config):
    """Go to the pose that tasks start from."""

    kind: Literal["home"]

    def request(self) -> Home:
        return Home()


Body = Annotated[RunBody | MoveToBody | GripBody | HomeBody, Field(discriminator="kind")]


class RequestRecord(BaseModel):
    """One request, and what has become of it. Times are seconds since 1970."""

    model_config = ConfigDict(frozen=True)

    id: str
    request: Body
    received: float
    state: Literal["queued", "running", "ended"] = "queued"
    started: float | None = None
    ended: float | None = None
    outcome: Outcome | None = Field(default=None, description="null until it has ended")
    reason: str = ""
    understood: tuple[str, ...] = ()
    plan: tuple[str, ...] = ()
    attempts: tuple[Step, ...] = ()


class DeviceHealth(BaseModel):
    """The arm, or one camera."""

    ok: bool
    problem: str | None


class Health(BaseModel):
    """Whether the rig is there, and whether it may move."""

    ok: bool = Field(description="the arm and every camera answer, and the control loop ticks")
    armed: bool = Field(description="requests are taken")
    stopped: str | None = Field(description="why it is not armed")
    problems: list[str] = Field(description="why it is not ok")
    arm: DeviceHealth
    cameras: dict[str, DeviceHealth]


class Problem(BaseModel):
    """Any refusal."""

    error: str = Field(description="the cause, and the fix")
