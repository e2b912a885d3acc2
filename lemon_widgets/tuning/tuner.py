"""`tune`: a search for a better preset, its verdict on held-out rows, and the record by which it replays."""

from lemon_widgets.calls.call import begin_batch
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.display.cell import CellOutput
from lemon_widgets.errors import LemonError, PromptTooLarge
from lemon_widgets.evaluation.cases import Variant
from lemon_widgets.media.embedding import example_vectors
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.replay.site import Site, current_site
from lemon_widgets.runner.asking import ask_prompts
from lemon_widgets.runner.batch import Batch, Item, Outcome
from lemon_widgets.runner.task import Asked
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.record import Recording
from lemon_widgets.tuning.result import Tuning, tuning_of
from lemon_widgets.tuning.search import search
from lemon_widgets.tuning.trials import Trials


def tune(state: State, problem: Problem, model: str) -> Tuning:
    """It runs on the caller's thread, as scorers must. All its batches share one progress bar."""
    with state.progress_bar() as output:
        state.notify(problem.notices, output)
        asker, recording = _Asker(state, problem, model, output), Recording(state, problem, model)
        try:
            if not (found := recording.replay(Trials(problem, asker.ask), output)):
                trials = Trials(problem, asker.ask, asker.meter.expect)
                found = search(problem, trials, asker.nearest)
                recording.save(found, trials, output)
        except (KeyboardInterrupt, LemonError):
            if asker.has_answers:
                state.notify(["The replies so far are saved. Run this again to go on."], output)
            raise
    return tuning_of(problem, found)


class _Asker:
    """Asks the session's server on behalf of a search, which knows no server."""

    def __init__(self, state: State, problem: Problem, model: str, output: CellOutput) -> None:
        self._state, self._problem, self._model, self._output = state, problem, model, output
        self._batches: list[Batch] = []
        self.meter = Meter("Tuning", "rows")

    @property
    def has_answers(self) -> bool:
        return any(item.is_good for batch in self._batches for item in batch.items)

    def ask(self, variant: Variant, prompts: list[Asked], is_timed: bool) -> list[Item]:
        """Examples that cannot fit the window only fail their rows, unless they are those of the preset to beat."""
        starts = self._problem.starts
        differ = any(load_fields(start.preset) != load_fields(starts[0].preset) for start in starts)
        batch = Batch(
            [],
            self.meter,
            1 if is_timed else None,
            template=variant.template,
            loading="exact" if differ else "as needed",
            is_scored=True,
        )
        self._batches.append(batch)
        work = ask_prompts(self._state, current_site(), variant.task(), prompts, batch, self._model)
        try:
            self._state.wait(work, self._output)
        except PromptTooLarge as error:
            if variant.preset is starts[0].preset:
                raise
            for item in batch.for_model().missing:
                item.outcome = Outcome(self._model, None, error=error)
        return batch.items

    def nearest(self, texts: list[str], questions: list[str], count: int) -> list[tuple[int, ...]]:
        from lemon_widgets.context.nearest import Nearest

        async def find(site: Site | None) -> list[tuple[int, ...]]:
            async with begin_batch(self._state, site) as call:
                return await Nearest(texts).find(
                    questions, count, example_vectors(call, self._problem.starts[0].preset)
                )

        return self._state.wait(find(current_site()), self._output)
