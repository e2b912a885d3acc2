"""The two groups of settings in a preset: request-time sampling and load-time recipe options."""

from typing import Annotated, Any, ClassVar, Literal, NoReturn, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from lemon_widgets.errors import suggest

# What each kind of model is sent with a request. A preset keeps all but the seed among its load options.
REQUEST_OPTIONS: dict[str, tuple[str, ...]] = {
    "image": ("steps", "cfg_scale", "width", "height", "sampling_method", "flow_shift", "seed"),
    "tts": ("voice", "speed"),
    "transcription": (),
}
SENT_WITH_REQUESTS = frozenset(key for keys in REQUEST_OPTIONS.values() for key in keys) - {"seed"}


class ReadOnly(dict[str, Any]):
    """A dict that keeps a frozen model frozen, and hashable."""

    def _refuse(self, *_args: Any, **_kwargs: Any) -> NoReturn:
        raise TypeError("A preset cannot be changed in place; use preset.replace(...).")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)


class Frozen(BaseModel):
    """An immutable model that names a misspelt key."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def _check_keys(cls, data: dict[Any, Any]) -> None:
        for key in data:
            if key not in cls.model_fields:
                hint = ' Other server options go under "extra".' if "extra" in cls.model_fields else ""
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}{hint}")


class _Options(Frozen):
    _reserved: ClassVar[frozenset[str]]

    extra: Annotated[dict[str, JsonValue], AfterValidator(ReadOnly)] = Field(default_factory=ReadOnly)

    @model_validator(mode="before")
    @classmethod
    def _read(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        cls._check_keys(data)
        # A sweep's values often come from NumPy.
        data = {key: value.tolist() if hasattr(value, "tolist") else value for key, value in data.items()}
        for key, value in data.items():
            if isinstance(value, bool) and key not in ("merge_args", "thinking"):
                raise ValueError(f"{key} cannot be {value}")
        return {key: value for key, value in data.items() if value not in (None, "", [], ())}

    @model_validator(mode="after")
    def _check_extra(self) -> Self:
        for key in self.extra:
            if key in type(self).model_fields:
                raise ValueError(f'{key!r} has a field of its own; move it out of "extra"')
            if key in self._reserved:
                raise ValueError(f'{key!r} is set by lemon_widgets and cannot go under "extra"')
        return self

    def flat(self) -> dict[str, Any]:
        """The values that are set, with `extra` merged in."""
        values = self.model_dump(mode="json", exclude_none=True)
        extra: dict[str, Any] = values.pop("extra")
        return values | extra


class Sampling(_Options):
    """Settings that travel with each request. `None` leaves one to the server."""

    _reserved = frozenset({"model", "messages", "stream", "stream_options", "tools", "n", "num_ctx"})

    temperature: float | None = Field(default=None, ge=0, le=2)
    top_p: float | None = Field(default=None, ge=0, le=1)
    top_k: int | None = Field(default=None, ge=0)
    min_p: float | None = Field(default=None, ge=0, le=1)
    repeat_penalty: float | None = Field(default=None, ge=0)
    presence_penalty: float | None = Field(default=None, ge=-2, le=2)
    frequency_penalty: float | None = Field(default=None, ge=-2, le=2)
    seed: int | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    stop: tuple[Annotated[str, Field(min_length=1)], ...] | None = None
    thinking: bool | Literal["low", "medium", "high"] | None = None

    @field_validator("thinking", mode="before")
    @classmethod
    def _switch_or_level(cls, value: Any) -> Any:
        if not (isinstance(value, bool) or value in ("on", "off", "low", "medium", "high")):
            raise ValueError(f'give True, False, "on", "off", "low", "medium" or "high", not {value!r:.40}')
        return {"on": True, "off": False}.get(str(value), value)

    @field_validator("stop", mode="before")
    @classmethod
    def _one_stop(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @property
    def is_random(self) -> bool:
        """Whether replies are meant to vary: the temperature is above 0, and there is no seed."""
        return bool(self.temperature) and self.seed in (None, -1)


class RecipeOptions(_Options):
    """Settings that take effect when a model is loaded. `None` leaves one to the server."""

    _reserved = frozenset({"model_name", "save_options", "pinned", "dry_run", "num_ctx"})

    ctx_size: int | None = Field(default=None, ge=-1)
    llamacpp_backend: str | None = None
    llamacpp_device: str | None = None
    llamacpp_args: str | None = None
    merge_args: bool | None = None
    flm_args: str | None = None
    vllm_backend: str | None = None
    vllm_args: str | None = None
    steps: int | None = Field(default=None, ge=1)
    cfg_scale: float | None = Field(default=None, ge=0)
    width: int | None = Field(default=None, ge=1)
    height: int | None = Field(default=None, ge=1)
    sampling_method: str | None = None
    flow_shift: float | None = None
    sdcpp_args: str | None = None
    voice: str | None = None
    speed: float | None = Field(default=None, gt=0)
    whispercpp_backend: str | None = None
    whispercpp_args: str | None = None

    @field_validator("ctx_size")
    @classmethod
    def _not_zero(cls, value: int | None) -> int | None:
        if value == 0:
            raise ValueError("give a number of tokens, or -1 to let the server choose")
        return value
