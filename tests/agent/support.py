"""A table, and an agent at it."""

from contextlib import contextmanager
from types import SimpleNamespace

from tests.support import panda, steps_chunk
from vla.agent import Budget
from vla.agent.assembly import AgentParts, load_skills
from vla.agent.memory import Memory
from vla.evaluation.episode import Episode
from vla.perception.solids import SolidEyes
from vla.runtime.monitor import usual_seconds
from vla_sim.scene import Placed, Scene
from vla_sim.suites import Trial
from vla_sim.things import Thing

RED, GREEN, BALL, BOWL = (
    Thing(*name.split()) for name in ("red block", "green block", "yellow ball", "blue bowl")
)
TABLE = (
    Placed(RED, 0.42, -0.18, 0.3),
    Placed(GREEN, 0.6, -0.1),
    Placed(BALL, 0.42, 0.02),
    Placed(BOWL, 0.55, 0.18),
)
JOB = "put every ball in the blue bowl, then stack the red block on the green one"
BOASTER = SimpleNamespace(prepare=lambda _: None, decide=lambda seen: steps_chunk(seen, (0, 0, 0), done=True))


@contextmanager
def agent_at(things=TABLE, policy=None, answers=(), rig=None, memory=None, **budget):
    """Yields the agent, with its episode and the questions that it asked."""
    asked, answers = [], list(answers)
    policy = policy or load_skills(None, panda())
    parts = AgentParts(panda(), policy, SolidEyes(panda()), memory or Memory(None), Budget(**budget))
    with (
        Episode(panda(), Trial(Scene(tuple(things)), "", None)) as episode,
        episode.station(skills=parts.skills) as station,
    ):
        agent = parts.agent(
            station, lambda question: asked.append(question) or bool(answers and answers.pop(0))
        )
        agent._executor.rig = rig or station.rig
        agent.episode, agent.asked, agent.loop = episode, asked, station.loop
        yield agent


def put(agent, thing, x, y):
    world = agent.episode.world
    world.bullet.resetBasePositionAndOrientation(world.bodies[thing], (x, y, thing.height / 2), (0, 0, 0, 1))


def at(agent, seconds, action):
    pending = [action]
    agent.loop.arm.listeners.append(lambda tick: pending and tick.time >= seconds and pending.pop()())


def altered(change, bundle=None):
    """The action expert, or that bundle, with each chunk changed."""
    policy = load_skills(bundle, panda())
    return SimpleNamespace(
        takes=policy.takes,
        task_seconds=usual_seconds(policy),
        prepare=policy.prepare,
        decide=lambda seen: change(policy.decide(seen), seen),
    )
