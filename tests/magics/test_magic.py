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
