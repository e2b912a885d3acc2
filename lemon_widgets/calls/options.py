"""The arguments that hold for one call alone: a preset, sampling fields, a schema and logprobs."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from lemon_widgets import logprobs as probabilities
from lemon_widgets.arguments import checked_text, whole_number
from lemon_widgets.errors import PresetError, suggest
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.options import Sampling
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.schemas.structure import Structure, structure_of


class Options(NamedTuple):
    """With no `preset`, the call runs under the session's."""

    preset: Preset | None = None
    # Sampling fields to lay over the preset. Logprobs travel as options of it, so replay tells such a call apart.
    sampling: Mapping[str, Any] = MappingProxyType({})
    logprobs: bool = False
    structure: Structure | None = None
    retries: int = 0
    fresh: bool = False
    # Empty for the session's model.
    model: str = ""

    @classmethod
    def of(
        cls,
        preset: Preset | None,
        sampling: dict[str, Any],
        *,
        schema: Any = None,
        retries: Any = 0,
        fresh: bool = False,
        logprobs: bool = False,
        model: Any = None,
    ) -> "Options":
        """Raises `LemonError` for an unknown field or a value out of range."""
        known = [name for name in Sampling.model_fields if name != "extra"]
        for name in sampling:
            if name not in known:
                raise PresetError(
                    f"{name!r} is neither an argument nor a sampling field. {suggest(name, known)}"
                )
        checked = Preset(name="for this call", sampling=sampling).sampling.flat() if sampling else {}
        fields = {name: checked.get(name) for name in sampling}
        named = "" if model is None else checked_text(model, "A model's name")
        again = whole_number("retries", retries, 0)
        return cls(preset, fields, bool(logprobs), structure_of(schema), again, bool(fresh), named)

    @property
    def digest(self) -> str | None:
        """A digest of what it changes in the running preset. Session files hold it, so it must never change."""
        laid_over = (
            fingerprint([dict(self.sampling), self.logprobs]) if self.sampling or self.logprobs else ""
        )
        return f"{preset_digest(self.preset) if self.preset else ''} {laid_over}".strip() or None

    def over(self, running: Preset) -> Preset:
        """The preset that the call runs under."""
        preset = self.preset or running
        if not (self.sampling or self.logprobs):
            return preset
        sampling = preset.sampling.model_dump() | dict(self.sampling)
        if self.logprobs:
            sampling["extra"] = probabilities.OPTIONS | sampling["extra"] | {"logprobs": True}
        return preset.replace(sampling=sampling)
