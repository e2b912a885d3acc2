"""The arguments that hold for one call alone: a preset, sampling fields, a schema and logprobs."""

from typing import Any, NamedTuple

from lemon_widgets import logprobs as probabilities
from lemon_widgets.errors import LemonError, PresetError, suggest
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.options import Sampling
from lemon_widgets.presets.preset import Preset
from lemon_widgets.status import Status


class Overrides(NamedTuple):
    """Sampling fields to lay over a preset. Logprobs travel as options of it, so replay tells such a call apart."""

    sampling: dict[str, Any]
    logprobs: bool

    @classmethod
    def of(cls, sampling: dict[str, Any], logprobs: bool = False) -> "Overrides | None":
        """Raises `PresetError` for an unknown field or a value out of range."""
        known = [name for name in Sampling.model_fields if name != "extra"]
        for name in sampling:
            if name not in known:
                raise PresetError(
                    f"{name!r} is neither an argument nor a sampling field. {suggest(name, known)}"
                )
        if not (sampling or logprobs):
            return None
        checked = Preset(name="for this call", sampling=sampling).sampling.flat()
        return cls({name: checked.get(name) for name in sampling}, bool(logprobs))

    @property
    def digest(self) -> str:
        return fingerprint(self)

    def over(self, preset: Preset) -> Preset:
        sampling = preset.sampling.model_dump() | self.sampling
        if self.logprobs:
            sampling["extra"] = probabilities.OPTIONS | sampling["extra"] | {"logprobs": True}
        return preset.replace(sampling=sampling)


async def running_preset(runtime: Runtime, status: Status, *, may_ask: bool) -> Preset:
    """Until a session has settled on a model, only the server can tell whose linked preset will run."""
    if runtime.is_undecided and may_ask:
        await with_retries(runtime.observe, status)
    return runtime.preset


def counted(name: str, number: Any, least: int = 1) -> int:
    if not isinstance(number, int) or number < least:
        raise LemonError(f"{name} is a whole number of {least} or more, not {number!r:.60}.")
    return number
