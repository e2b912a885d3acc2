"""What will be sent, and the summary."""

import json
from typing import Any

import ipywidgets

from lemon_widgets.widgets.panel import Panel, row
from lemon_widgets.widgets.views import Buttons, View, button


class ContextPanel(Panel):
    """The next request exactly, the summary to read and correct, Compact now and Undo."""

    def _build(self) -> list[Any]:
        session = self._session
        self._about, self._prompt = View("text"), View("prompt")
        self._summary = ipywidgets.Textarea(description="Summary", rows=5)
        self._message = ipywidgets.Text(
            description="Next message", placeholder="Type one to see what it recalls"
        )
        self._buttons = Buttons(
            compact=lambda: self._act(session.compact),
            undo=lambda: self._act(session.undo_compaction),
            correct=lambda: self._act(lambda: session.correct_summary(self._summary.value)),
        )
        self._stored = ""
        for box in (self._summary, self._message):
            self._on_edit(box, lambda _text: self._invalidate())
        return [
            self._about,
            self._buttons,
            row(self._summary, self._message, style="lw-fields"),
            self._prompt,
        ]

    def _draw(self) -> None:
        now = self._session.snapshot(message=self._message.value)
        if not (view := now.context):
            return
        prompt, over, talk = view.prompt, view.must_shrink, now.conversation
        if view.summary != self._stored:
            self._stored = self._summary.value = view.summary
        self._summary.layout.display = None if view.summary else "none"
        recent = talk.length - talk.summarised
        facts = [f"Turns sent whole: {recent:,}. Summarised: {talk.summarised:,}."]
        if view.has_extracts:
            facts.append("The summary holds extracts that were made without the model.")
        if over:
            facts.append("This is over the trigger, so it will be shortened before it is sent.")
        self._about.show(text=" ".join(facts), tone="quiet")
        self._buttons.offer(
            button("compact", "Compact now", disabled=not recent),
            button("undo", "Undo", hint="Undo the last compaction or correction", disabled=not view.can_undo),
            button("correct", "Save summary", disabled=self._summary.value == self._stored),
        )
        shown = [("tools", json.dumps(prompt.tools, ensure_ascii=False))] if prompt.tools else []
        for message in prompt.messages:
            calls = [f"{call.name}({call.arguments})" for call in message.calls]
            shown.append((message.role, "\n".join(filter(None, [message.text, *calls]))))
        self._prompt.show(messages=shown, parts=prompt.parts)
