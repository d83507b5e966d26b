"""Records practice as a dataset, so that a person can say afterwards which attempts were better."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from vla.agent.executor import Executor
from vla.collect.practice.benches import Attempter
from vla.collect.practice.tasks import Appraisal, PracticeTask, attempt
from vla.data.recording import FPS, EpisodeRecorder, features, provenance
from vla.data.writer import DatasetWriter
from vla.runtime.style import Style
from vla_drivers.rig import Rig
from vla_safety.errors import InputError

_FEWEST_FRAMES = 2


@contextmanager
def recording(root: Path, rig: Rig) -> Iterator[Attempter]:
    """Yields `attempt`, but each also becomes an episode, with the camera's verdict as its outcome."""
    setup = provenance(rig if rig.is_real else rig.with_cameras(lambda _: {"calibrated": True}))

    def recorded(executor: Executor, task: PracticeTask, style: Style) -> Appraisal:
        loop = executor.station.loop
        if provenance(executor.rig) != setup:
            raise InputError("this suite moves the camera, and a recording cannot; leave out --record")
        with closing(EpisodeRecorder(loop, root)) as recorder:
            recorder.instruction = task.skill.words
            loop.call(lambda: loop.tick_listeners.append(recorder.watch))
            try:
                check = attempt(executor, task, style)
            finally:
                loop.call(lambda: loop.tick_listeners.remove(recorder.watch))
            if recorder.frames >= _FEWEST_FRAMES:
                recorder.save(writer, check.success)
        return check

    with DatasetWriter(root, FPS, features(rig), setup) as writer:
        yield recorded
