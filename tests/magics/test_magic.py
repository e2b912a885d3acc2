"""What `%%lemon` attaches, in a real kernel."""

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
