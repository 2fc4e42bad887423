"""Making a model call by storing it for a provider's batch, and taking its result at a later claim."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

from roundtable.domain.limits import PATIENCE_SECONDS
from roundtable.domain.runs import Usage
from roundtable.domain.text import fingerprint
from roundtable.models.batch_api import batch_api_of
from roundtable.models.protocol import ModelError, ModelRequest, Reply
from roundtable.models.registry import Endpoint
from roundtable.models.usage import estimate_prompt, estimate_tokens
from roundtable.models.vision import pictures_in
from roundtable.runtime import deferred_calls, spending
from roundtable.runtime.amounts import Amount
from roundtable.runtime.deferred_calls import Outcome, Terms
from roundtable.runtime.execution.budget import Reservation
from roundtable.runtime.leases import Claim
from roundtable_store import Store
from roundtable_store.deferred import CallRow
from roundtable_store.ids import new_id
from roundtable_store.transaction import RunHead, Transaction

# For how long the call of a run that is in no batch is tried again.
_LONE_PATIENCE_SECONDS = 60.0


@dataclass(slots=True)
class DeferredCall:
    """The `Deferral` of the call under one journal key.

    That call may take several stored ones, to fallbacks and with shorter prompts. Each keeps its outcome until the
    journal has the entry, so that a later claim finds its way past the failed ones without paying for them again.
    """

    store: Store
    claim: Claim
    # The run's calls as they were at the claim, by key.
    stored: Mapping[str, CallRow]
    key: str
    reservation: Reservation

    def applies_to(self, endpoint: Endpoint, form: int) -> bool:
        """A call that is stored is awaited even if its model is direct by now, since it may be paid for."""
        batch = self.claim.batch
        is_deferred = endpoint.config.deferred or (batch is not None and batch.settings.get("deferred", False))
        return is_deferred or (bool(self.stored) and self._key(endpoint, form) in self.stored)

    async def reply(self, endpoint: Endpoint, request: ModelRequest, form: int) -> tuple[Reply, Usage]:
        """The call's result. Raises `PostponedError` until there is one, and `ModelError` if it failed."""
        call = self.stored.get(self._key(endpoint, form))
        if call is None:
            await self._store(endpoint, request, form)
        elif call.outcome is not None:
            terms = Terms(**call.terms)
            outcome = Outcome.load(call.outcome)
            if not (again := self._terms_for_repeat(terms, outcome)):
                self.reservation.deferred_ids.append(call.id)
                if isinstance(outcome.result, ModelError):
                    raise outcome.result
                self.reservation.is_paid = True
                return outcome.result, outcome.usage
            await self._store(endpoint, request, form, call.id, again)
        raise deferred_calls.wait_for_result(endpoint.name)

    def forget(self) -> None:
        """Drop the failures once every model has failed, so that a resume makes the call anew."""
        call_ids = self.reservation.deferred_ids
        self.reservation.deferred_ids = []

        async def change(tx: Transaction, run: RunHead) -> None:
            for call_id in call_ids:
                self.store.deferred.remove(tx, call_id)

        if call_ids:
            self.store.writer.post(self.claim.lease, change)

    def _key(self, endpoint: Endpoint, form: int) -> str:
        return f"{self.key}/{form}/{endpoint.name}"

    def _terms_for_repeat(self, terms: Terms, outcome: Outcome) -> Terms | None:
        """The terms on which the call is to be made again, or None if this outcome stands."""
        self.reservation.bound = terms.bound
        if outcome.may_repeat:
            return replace(terms, repeats=terms.repeats + 1) if terms.repeats < terms.max_retries else None
        if outcome.may_be_about_schema and terms.has_schema:
            return replace(terms, schema_was_refused=True)
        was_billed = isinstance(outcome.result, ModelError) and outcome.usage.input_tokens
        return terms if not was_billed and self.reservation.should_repeat(outcome.result) else None

    async def _store(
        self,
        endpoint: Endpoint,
        request: ModelRequest,
        form: int,
        replaces: str | None = None,
        earlier: Terms | None = None,
    ) -> None:
        api = batch_api_of(endpoint)
        config = endpoint.config
        reservation = self.reservation
        request = await reservation.reserve_deferred(endpoint, replace(request, settings=config.settings))
        reserved = reservation.call
        held = reserved.amount if reserved else Amount()
        schema_was_refused = earlier is not None and earlier.schema_was_refused
        try:
            encoded = await api.encode(request, with_schema=not schema_was_refused)
        except ModelError:
            reservation.release(Usage())
            raise
        terms = Terms(
            stage=request.stage,
            price=config.price.model_dump() if config.price else None,
            max_retries=config.max_retries,
            patience_seconds=0 if config.fallback else self._patience(),
            has_schema=encoded.has_schema,
            schema_was_refused=schema_was_refused,
            betas=list(encoded.betas),
            repeats=earlier.repeats if earlier else 0,
            bound=reservation.bound,
        )
        collector = fingerprint(list(api.identity))[:20]
        address = config.model_dump(mode="json", include={"model", "base_url", "api_key_env"})
        call = CallRow(
            id=new_id(),
            run_pk=self.claim.lease.run_pk,
            key=self._key(endpoint, form),
            batch=self.claim.row.launch.batch,
            model=endpoint.name,
            collector=collector,
            tokens=estimate_prompt(request) if pictures_in(request) else estimate_tokens(encoded.body),
            size=len(encoded.body.encode()),
            held_usd=held.usd,
            held_tokens=held.tokens,
            terms=asdict(terms),
        )

        async def change(tx: Transaction, run: RunHead) -> None:
            if reserved:
                await spending.close_call(tx, run, reserved)
            if replaces:
                self.store.deferred.remove(tx, replaces)
            self.store.collectors.ensure(tx, collector, endpoint.name, address)
            await deferred_calls.add(self.store, tx, run, call, encoded.body)

        self.store.writer.post(self.claim.lease, change)
        reservation.settled()

    def _patience(self) -> float:
        batch = self.claim.batch
        return batch.settings.get("patience_seconds", PATIENCE_SECONDS) if batch else _LONE_PATIENCE_SECONDS
