"""Whether a record was made by the weights that the server now has under that name."""

from lemon_widgets.errors import Unreachable
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.status import Status


class WeightsCheck:
    """Compares the weights behind recorded results with the server's, and warns when they differ.

    A replay asks the server nothing, so the warning comes when the server is next read.
    """

    def __init__(self, runtime: Runtime, status: Status) -> None:
        self._runtime, self._status = runtime, status
        self._replayed: dict[tuple[str, ModelIdentity], bool] = {}
        status.watch(self._check)

    async def is_reusable(
        self, model: str | None, server: str | None, identity: ModelIdentity | None
    ) -> bool:
        """Whether a result that was recorded at the address with the digest `server` may be replayed.

        It may if that is the present address, or the present server has the same weights or does not answer.
        """
        if server in (self._runtime.server.address_digest, None):
            return True
        try:
            await with_retries(self._runtime.observe, self._status)
        except Unreachable:
            return True
        return bool(identity and identity.has_weights_of(self._runtime.server.model_identity(model)))

    def note_replay(
        self, model: str | None, model_identity: ModelIdentity | None, *, can_verify: bool = True
    ) -> None:
        if model and model_identity and (model, model_identity) not in self._replayed:
            self._replayed[model, model_identity] = can_verify
            self._check()

    def _check(self) -> None:
        for model, model_identity in list(self._replayed):
            changes = model_identity.other_weights(self._runtime.server.model_identity(model))
            if changes and (model, model_identity) in self._replayed:
                can_verify = self._replayed.pop((model, model_identity))
                advice = "verify() shows what changes, and fresh=True" if can_verify else "fresh=True"
                self._status.notice(
                    f"Replayed replies were made by another {model} than the server has now "
                    f"({', '.join(changes)}). {advice} asks again.",
                    once=True,
                )
