"""The presets that every folder starts with."""

import functools

from lemon_widgets.presets.preset import Preset

_TEXT = ("chat", "code", "vision", "omni")


def _text(name: str, description: str, prompt: str, ctx_size: int, **sampling: float) -> Preset:
    return Preset(
        name=name,
        description=description,
        applies_to=_TEXT,
        recipe_options={"ctx_size": ctx_size},
        sampling=sampling,
        system_prompt=prompt,
    )


def _image(name: str, description: str, steps: int, cfg_scale: float) -> Preset:
    options = {"steps": steps, "cfg_scale": cfg_scale}
    return Preset(name=name, description=description, applies_to="image", recipe_options=options)


@functools.cache
def default() -> Preset:
    return Preset(name="Default", description="The server's own settings, with no prompt and no tools.")


@functools.cache
def starters() -> tuple[Preset, ...]:
    return (
        default(),
        _text(
            "Balanced",
            "Everyday questions.",
            "Answer clearly, and keep to the point.",
            16384,
            temperature=0.7,
            top_p=0.9,
        ),
        _text(
            "Thorough",
            "Slower answers that show their working.",
            "Answer carefully, step by step, and say where you are unsure.",
            32768,
            temperature=0.4,
            top_p=0.9,
        ),
        _text(
            "Quick Chat",
            "Short replies from a small window.",
            "Answer in one or two sentences.",
            4096,
            temperature=0.6,
            max_tokens=256,
        ),
        _text(
            "Creative",
            "Stories, names and ideas.",
            "Write vividly, and prefer the surprising idea to the obvious one.",
            32768,
            temperature=0.95,
            top_p=0.95,
        ),
        _text(
            "Long Context",
            "Whole documents. Needs a lot of memory.",
            "Answer from the material you are given, and quote the passage you rely on.",
            262144,
            temperature=0.7,
        ),
        _text(
            "Code",
            "Programs, with little randomness.",
            "Write correct, idiomatic code in fenced blocks, and explain it briefly.",
            131072,
            temperature=0.2,
        ),
        _text(
            "Assistant",
            "Lets the model manage presets and models.",
            "Help the user. Use your tools when asked to change presets or models.",
            8192,
            temperature=0.4,
        ).replace(mcp_server_ids=["lemonade"]),
        _image("Quality", "Finished images.", 20, 8),
        _image("Preview", "Drafts, to try a prompt.", 8, 6),
        _image("Turbo", "For models distilled to a few steps.", 4, 1),
    )
