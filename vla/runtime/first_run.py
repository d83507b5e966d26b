"""Keeps a policy slow on a real arm, until the two have finished one slow run with no stop."""

import hashlib
import json
import logging
import threading
from pathlib import Path

from vla.runtime.types import Policy
from vla_configs.storage import state_folder, write_atomically
from vla_drivers.arm import GatedArm
from vla_drivers.hardware import identity
from vla_drivers.rig import Rig

_WATCHDOGS = {"command_timeout", "state_timeout", "camera_timeout", "policy_timeout", "max_chunk_age"}
_LOG = logging.getLogger(__name__)


class FirstRun:
    """Whether this arm and this policy have yet to run together, as a file in the state folder records.

    New weights, or any change to the rig's geometry, limits or calibration, start over. A policy with no
    `fingerprint` could have changed unseen, so its runs count only while this object lasts.
    """

    def __init__(self, arm: GatedArm, policy: Policy, full_speed: bool = False) -> None:
        self.pending = arm.rig.is_real and not (full_speed or arm.is_dry_run)
        self._record = _record_of(arm.rig, policy) if self.pending else None
        self.pending = self.pending and not (self._record and self._record.exists())
        self.notice = (
            f"this policy has not yet finished a run on this rig, so it moves slowly, at "
            f"{arm.rig.limits.slow_factor:.0%} of full speed, until it has; --full-speed overrides that"
        )
        if self.pending:
            _LOG.warning(self.notice)

    def passed(self) -> None:
        """Call when a run has ended with no stop. It does not wait for the disk."""
        if self.pending and self._record:
            threading.Thread(target=_keep, args=(self._record,), name="first run").start()
        self.pending = False


def _record_of(rig: Rig, policy: Policy) -> Path | None:
    if (weights := getattr(policy, "fingerprint", None)) is None:
        return None
    config = rig.config.model_dump(mode="json", exclude={"connection": True, "limits": _WATCHDOGS})
    pair = [weights, config, rig.robot.model_dump(mode="json"), rig.urdf, identity(rig)]
    return state_folder() / "slow-runs" / hashlib.sha256(json.dumps(pair).encode()).hexdigest()


def _keep(record: Path) -> None:
    try:
        write_atomically(record, b"")
    except OSError as error:
        _LOG.warning("cannot write %s (%s), so the next run will be slow too", record, error.strerror)
