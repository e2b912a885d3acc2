"""What a reload will cost in memory."""

import json

import pytest

import lemon_widgets as lw
from lemon_widgets.backends.embedded.engine import models_folder
from lemon_widgets.backends.protocol import Shape
from lemon_widgets.models.memory import estimate
from tests import gguf
from tests.conftest import STARTER, eventually

LAYER = 3 * 64 * 2 * 2  # the bytes of one token in one layer


@pytest.mark.parametrize(
    ("header", "arguments", "cache"),
    [
        (gguf.header(), "", 30 * 8192 * LAYER),
        (gguf.header(), "-ctk q8_0 --cache-type-v=f32", 30 * 8192 * LAYER * (34 / 32 + 4) / 4),
        (gguf.header(attention__key_length=128, attention__value_length=128), "", 60 * 8192 * LAYER),
        (gguf.header(attention__head_count_kv=[3, 0, 0] * 10), "", 10 * 8192 * LAYER),
        (gguf.header(attention__key_length_mla=32), "", 15 * 8192 * LAYER),
        (gguf.header(full_attention_interval=3), "", 10 * 8192 * LAYER),
        (gguf.header("gemma3", attention__sliding_window=512), "-np 1", (5 * 8192 + 25 * 1024) * LAYER),
        (gguf.header("gemma3", attention__sliding_window=512), "-np 3", (5 * 8192 + 25 * 2048) * LAYER),
        (gguf.header("gemma3", attention__sliding_window=512), "--swa-full", 30 * 8192 * LAYER),
        (gguf.header("phi3", attention__sliding_window=512), "", 30 * 8192 * LAYER),
    ],
)
def test_the_cache_follows_the_shape_and_the_flags(header, arguments, cache):
    assert estimate(Shape(1000, header), 8192, arguments) == 1000 + cache


@pytest.fixture
def tight(lemonade, tmp_path):
    """A Lemonade on this computer, with about 100 MB free."""
    file = gguf.write(tmp_path / "a.gguf", weights=b"w" * 10_000_000)
    files = {"files": [{"role": "main", "path": str(file), "size_bytes": file.stat().st_size}]}
    lemonade.overrides["/api/v1/models/smol-a/files?include_paths=true"] = files
    lemonade.overrides["/api/v1/system-info"] = {"Physical Memory": "8.00 GB"}
    lemonade.overrides["/api/v1/system-stats"] = {"memory_gb": 7.9, "vram_gb": None}
    lemonade.models["smol-a"]["checkpoint"] = "org/smol:Q8_0"


def test_a_diff_warns_and_does_not_forbid(session, tight, show):
    session.load_model(preset=(small := lw.Preset(name="Small", recipe_options={"ctx_size": 1024})))
    diff = session.diff(large := small.replace(ctx_size=8192))
    assert diff.memory.next - diff.memory.running == 30 * 7168 * LAYER
    assert "Memory: 34 MB to 199 MB, of 107 MB free. It does not fit." in repr(diff)
    assert "Memory: 34 MB to 57 MB, of 107 MB free. It fits." in repr(
        session.diff(small.replace(ctx_size=2048))
    )
    assert "Memory" not in repr(session.diff(small.replace(seed=1)))
    browser = show(session)
    eventually(lambda: browser.presets["verdict"]["mostTokens"] == 5632)
    assert session.change_preset(large).kind == "reload"


def test_a_graphics_card_of_unknown_use_leaves_it_open(session, tight, lemonade):
    lemonade.overrides["/api/v1/system-info"]["devices"] = {"amd_gpu": [{"vram_gb": 96.0}]}
    small, large = (session.diff(lw.Preset(recipe_options={"ctx_size": size})) for size in (1024, 8192))
    assert ("It fits." in repr(small), large.memory.fits, large.memory.most_tokens) == (True, True, None)
    assert "does not say what a graphics card has free" in repr(large)


def test_the_form_is_told_when_the_memory_becomes_known(session, tight, lemonade, show):
    files = lemonade.overrides.pop(route := "/api/v1/models/smol-a/files?include_paths=true")
    session.refresh()
    before = (browser := show(session)).presets["memory"]
    lemonade.overrides[route] = files
    session.refresh()
    eventually(lambda: browser.presets["memory"] != before)


def test_the_embedded_engine_need_not_run_for_an_estimate(open_session, tmp_path):
    (manifest := models_folder() / "manifests/registry.ollama.ai/library/own/latest").parent.mkdir(
        parents=True
    )
    (models_folder() / "blobs").mkdir()
    gguf.write(models_folder() / "blobs" / "sha256-ab")
    layer = {"mediaType": "application/vnd.ollama.image.model", "digest": "sha256:ab", "size": 5000}
    manifest.write_text(json.dumps({"layers": [layer]}))
    diff = open_session(base_url="embedded", model="own").diff(lw.Preset(recipe_options={"ctx_size": 512}))
    assert (diff.memory.next, "It fits." in repr(diff)) == (5000 + 30 * 512 * LAYER, True)


def test_a_comparison_keeps_memory_and_quantisation(open_session, tight):
    presets = lw.Preset().sweep(ctx_size=[1024, 8192])
    open_session().compare("Hi", presets)
    page = open_session(replay="only").compare("Hi", presets)._repr_html_()
    assert all(fact in page for fact in ("Q8_0", "34 MB in memory", "199 MB in memory"))


def test_what_cannot_be_known_is_not_said(session):
    diff = session.diff("Thorough")
    assert (diff.memory.running, diff.memory.next, diff.memory.free, "Memory" in repr(diff)) == (
        None,
        None,
        None,
        False,
    )
    assert "Whether it fits in memory is not known: the server does not give the model's shape." in repr(diff)


@pytest.mark.engine
def test_the_estimate_is_what_the_real_engine_then_reports(open_session):
    session = open_session(base_url="embedded", model=STARTER)
    session.load_model()
    for size in (512, 8192):
        session.unload_model()
        estimated = session.diff(preset := lw.Preset(recipe_options={"ctx_size": size})).memory.next
        session.change_preset(preset)
        assert estimated == pytest.approx(session.diff(preset).memory.running, rel=0.15)
