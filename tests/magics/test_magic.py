"""What `%%lemon` attaches, in a real kernel."""

import re

from tests.fakes.base import media_in, said
from tests.kernel import Kernel

SPY = "offered = []\nget_ipython().set_next_input = lambda text, replace: offered.append((text, replace))"
CODE = "Try:\n```bash\npip install x\n```\n```python\nran = True\n```"


def test_values_errors_and_cells_are_attached_and_replay_in_another_kernel(tmp_path, lemonade):
    lemonade.add("eyes", ["chat", "vision"])
    lemonade.say("Seen.", CODE, "No code.")
    cells = [
        f"import lemon_widgets as lw\nsession = lw.Session('demo', base_url='{lemonade.url}', model='eyes')\n{SPY}",
        "class Crate:\n    weight = 3\n\ndef share(n):\n    return 1 / n\n\nshare(0)",
        "%load_ext lemon_widgets",
        "from PIL import Image\nimport numpy as np\nn, grid, fig = 3, np.arange(3), Image.new('RGB', (9, 9))",
        "%%lemon\nSee {{n}} of {{grid}}, {{fig}} and {{Crate}}, and {{grid}} again.",
        "%%lemon --error --code\nFix it.",
        "print('weighed')\nobject()",
        "{}['gone']",
        "%%lemon --cells x\nA mistake of its own.",
        "%%lemon --cells 2 --error --code\nAnd now?",
    ]
    with Kernel(tmp_path) as kernel:
        first = [kernel.finish(kernel.start(cell, f"c{n}")) for n, cell in enumerate(cells)]
        assert kernel.value("(offered, 'ran' in globals())") == ([("ran = True", False)], False)
    values, error, latest = (said(chat["messages"][-1]) for chat in lemonade.chats)
    assert (
        values.endswith("See 3 of [grid], [fig] and [Crate], and [grid] again.")
        and values.count("0\n1\n2\n") == 1
    )
    assert "class Crate:\n    weight = 3\n[end" in values and len(media_in(lemonade.chats[0])) == 1
    assert "return 1 / n\n\nshare(0)\n[end of failed cell]" in error and "Cell, line 5, in share" in error
    assert (
        "object()\n[printed]\nweighed\n[result]\n<object object>" in latest
        and "[failed cell: 1 line]\n{}['gone']" in latest
    )
    assert (
        "Attached: grid · int64 array" in first[4].markdown
        and "![fig](data:image/png;base64," in first[4].markdown
    )
    assert "invalid int value" in first[8].error and "no cell was added" in first[9].markdown
    with Kernel(tmp_path) as kernel:
        kernel.run("'so that every cell has another number'", "extra")
        again = [kernel.finish(kernel.start(cell, f"c{n}")) for n, cell in enumerate(cells)]
        assert kernel.value("offered") == []
    assert len(lemonade.chats) == 3 and all("replayed" in again[n].markdown for n in (4, 5, 9))


def test_run_all_goes_on_once_the_error_is_mended_and_adds_no_second_cell(tmp_path, lemonade):
    def run_all(first, work):
        setup = f"import lemon_widgets as lw\nsession = lw.Session('demo', base_url='{lemonade.url}')\n{SPY}"
        cells = [
            setup,
            "%load_ext lemon_widgets",
            f"%%lemon\n{first}",
            work,
            "%%lemon --error --code\nFix it.",
        ]
        with Kernel(tmp_path) as kernel:
            ran = [kernel.finish(kernel.start(cell, f"c{n}")) for n, cell in enumerate(cells)]
            return ran[-1].error, "replayed" in ran[-1].markdown, kernel.value("len(offered)")

    lemonade.responder = lambda body: CODE
    assert run_all("Hello", "1 / 0") == (None, False, 1)
    assert run_all("Hello", "1 / 1") == (None, True, 0)
    assert run_all("Edited", "1 / 1") == (None, False, 0)
    assert "ZeroDivisionError" in said(lemonade.chats[-1]["messages"][-1])


def test_each_error_cell_keeps_the_failure_that_it_was_run_for(tmp_path, lemonade):
    def run(kernel, **cells):
        return [kernel.finish(kernel.start(code, cell)) for cell, code in cells.items()]

    def failures():
        return [re.findall(r"\w+Error", said(chat["messages"][-1]))[-1] for chat in lemonade.chats]

    lemonade.responder, fix = lambda body: CODE, "%%lemon --error --code\nFix it."
    setup = f"import lemon_widgets as lw\nsession = lw.Session('demo', base_url='{lemonade.url}')\n{SPY}"
    start = {"setup": setup, "load": "%load_ext lemon_widgets"}
    mended = start | {"a": "1 / 1", "fix_a": fix, "b": "{0: 0}[0]", "fix_b": fix}
    with Kernel(tmp_path) as kernel:
        run(kernel, **start, a="1 / 0", fix_a=fix, b="{}[0]", look="'at it'", fix_b=fix, later="int('x')")
        assert (failures(), kernel.value("len(offered)")) == (["ZeroDivisionError", "KeyError"], 2)
        shown = run(kernel, **mended)[-1].markdown
        assert ("replayed" in shown, "add --fresh" in shown, kernel.value("offered")) == (True, True, [])
    with Kernel(tmp_path) as kernel:
        run(kernel, **mended)
        assert (len(lemonade.chats), kernel.value("offered")) == (2, [])
        run(kernel, b="[][0]", fix_b=fix, later="int('x')", look="'at it'")
        run(kernel, fix_b=fix.replace("--code", "--fresh"))
    assert failures()[2:] == ["IndexError", "ValueError"]


def test_a_name_after_an_at_sign_is_attached_or_said_to_be_unknown(tmp_path, lemonade):
    with Kernel(tmp_path) as kernel:
        kernel.run(f"import lemon_widgets as lw\nsession = lw.Session('demo', base_url='{lemonade.url}')")
        kernel.run("%load_ext lemon_widgets")
        kernel.run("notes, key, mail = 'Ripe in May', 'private', 'Ask @key'")
        ran = kernel.run("%%lemon\nRead @notes and @nots, not `@key`. {{mail}}")
    text = said(lemonade.chats[-1]["messages"][-1])
    assert "[notes: 1 line]\nRipe in May" in text and "private" not in text
    assert "no such variable: @nots." in ran.markdown
