"""The learned world model, from its graphs."""

from collections.abc import Mapping

import numpy as np

from vla.runtime.devices import Arrays, Graph
from vla.runtime.spec import PolicySpec
from vla.runtime.world.senses import (
    LANDMARKS,
    goal_of,
    goals_after,
    heightened,
    overview_camera,
    readout,
    remember,
)
from vla.runtime.world.types import Belief, Futures
from vla_drivers.protocols import Image
from vla_safety.types import Array


class LearnedWorld:
    """Sees only the fixed camera's frame, the arm's state, the instruction and the policy's outputs."""

    def __init__(self, spec: PolicySpec, graphs: Mapping[str, Graph], latent: int) -> None:
        self.camera = overview_camera(spec)
        self._spec, self._graphs, self._size = spec, graphs, latent

    def observe(self, belief: Belief | None, seen: Arrays, steps: int) -> Belief:
        goal = goal_of(self._spec, seen)
        last = belief or Belief(goal, np.zeros(self._size), np.zeros((LANDMARKS, 4)), 0.0, 0.0)
        sighted = self._graphs["sight"]({"image": seen[f"image_{self.camera}"]})["sighted"][0]
        landmarks = remember(self._spec, last.landmarks, sighted, steps)
        inputs = {"readout": readout(seen), "slots": seen["slots"][0], "landmarks": landmarks}
        # Through steps with no observation, the arm is taken to have gone straight.
        goals, latent = np.linspace(last.goal, goal, steps + 1), last.latent
        goals[1:, 6] = goal[6]
        for step in range(steps):
            looking = np.array([step == steps - 1])
            found = self._run(
                "observe", latent=latent, goals=goals[step : step + 2], looking=looking, **inputs
            )
            latent = found["next_latent"]
        return Belief(goal, latent, landmarks, float(found["value"]), float(found["surprise"]))

    def imagine(self, belief: Belief, actions: Array) -> Futures:
        goals = goals_after(belief.goal, actions)
        landmarks = heightened(belief.landmarks)
        return Futures(**self._run("imagine", latent=belief.latent, landmarks=landmarks, goals=goals))

    def draw(self, image: Image, now: Array, then: Array) -> Image:
        """The view that it imagines for the latent `then`, given the frame that went with `now`."""
        inputs: Arrays = {"image": image[None], "now": now[None].astype(np.float32), "then": then[None]}
        return (255 * self._graphs["draw"](inputs)["picture"][0].clip(0, 1)).round().astype(np.uint8)

    def _run(self, graph: str, **inputs: Array) -> Arrays:
        outputs = self._graphs[graph](
            {name: value[None].astype(np.float32) for name, value in inputs.items()}
        )
        return {name: value[0] for name, value in outputs.items()}
