"""Taking in what became of a submission's calls: charging them, and waking their runs or sending them again."""

from collections.abc import Mapping
from dataclasses import replace

from roundtable.domain.runs import Usage
from roundtable.domain.table import Price
from roundtable.models.batch_api import NO_REQUEST, PRICE_SHARE, CallResult, SchemaRefusedError
from roundtable.models.calling import cleaned
from roundtable.models.protocol import BilledError, ModelError, Reply
from roundtable.models.registry import Endpoint
from roundtable.models.usage import usage_of
from roundtable.runtime import deferred_calls, spending
from roundtable.runtime.deferred_calls import Outcome, Terms
from roundtable.runtime.spending import OpenCall
from roundtable_store import Store
from roundtable_store.deferred import CallRow
from roundtable_store.transaction import RunHead, Transaction

FIRST_RETRY_SECONDS = 0.5
_LONGEST_RETRY_SECONDS = 60.0


class LostResultsError(ModelError):
    """The provider no longer has the results of calls that it may have billed."""


async def take_results(
    store: Store, endpoint: Endpoint, label: str, results: Mapping[str, CallResult], tx: Transaction
) -> set[str]:
    """Settle these calls, by id, unless that was done before. Returns the batches that they belong to."""
    calls = await store.deferred.lock_sent(tx, label, results)
    for call in calls:
        run = tx.heads[call.run_pk]
        result = results[call.id]
        outcome = _outcome(endpoint, call, result, tx.now)
        if outcome is None and run.status != "cancelled":
            store.deferred.send_again(tx, _for_next_try(call, result, tx.now))
            continue
        await deferred_calls.end(tx, run, call)
        if outcome:
            await _charge(tx, run, call, outcome)
        if outcome and run.status != "cancelled":
            code = outcome.result.code if isinstance(outcome.result, ModelError) else None
            store.deferred.save_outcome(tx, call.id, outcome.stored(), code)
        else:
            store.deferred.remove(tx, call.id)
    return {call.batch for call in calls if call.batch}


def _outcome(endpoint: Endpoint, call: CallRow, result: CallResult, now: float) -> Outcome | None:
    """How the call ends, or None if it goes into the next batch."""
    terms = Terms(**call.terms)
    if result is None:
        return None
    if isinstance(result, Reply):
        return Outcome(cleaned(result), _usage(endpoint, call, terms, result))
    # What is billed needs a new reservation, so only its run can make it again.
    if isinstance(result, BilledError):
        return Outcome(result, _usage(endpoint, call, terms, result.reply), may_repeat=result.retryable)
    if isinstance(result, LostResultsError):
        return Outcome(result, Usage(), may_repeat=True)
    if not result.retryable:
        return Outcome(result, Usage(), may_be_about_schema=isinstance(result, SchemaRefusedError))
    if call.tries < terms.max_retries or now - (call.failing_since or now) < terms.patience_seconds:
        return None
    message = f"Gave up after {call.tries + 1} tries. {result.message}"
    return Outcome(ModelError(message, code="model_unavailable", retryable=True), Usage())


def _for_next_try(call: CallRow, result: CallResult, now: float) -> CallRow:
    """The first retry waits for nothing, so that it joins the calls of the rows that went on."""
    delay = min(FIRST_RETRY_SECONDS * (2 ** min(call.tries, 10) - 1), _LONGEST_RETRY_SECONDS)
    if isinstance(result, ModelError):
        return replace(
            call,
            tries=call.tries + 1,
            failing_since=call.failing_since or now,
            due_at=now + max(delay, min(result.retry_after or 0, 3600)),
        )
    return replace(call, tries=call.tries + 1, failing_since=None, due_at=now + delay)


def _usage(endpoint: Endpoint, call: CallRow, terms: Terms, reply: Reply) -> Usage:
    if terms.price:
        endpoint = replace(endpoint, config=endpoint.config.model_copy(update={"price": Price(**terms.price)}))
    usage = usage_of(NO_REQUEST, replace(reply, input_tokens=reply.input_tokens or call.tokens), endpoint)
    usage.estimated |= reply.input_tokens is None
    usage.cost_usd = usage.cost_usd and usage.cost_usd * PRICE_SHARE
    return usage


async def _charge(tx: Transaction, run: RunHead, call: CallRow, outcome: Outcome) -> None:
    made = OpenCall(call.batch, call.model, call.held_usd, call.held_tokens)
    if isinstance(outcome.result, LostResultsError):
        await spending.open_call(tx, run, made)
        await spending.lose(tx, run, made)
    elif outcome.usage.model_calls:
        # It counts as one of the run's calls once the journal has it.
        await spending.charge(tx, run, None, outcome.usage.model_copy(update={"model_calls": 0}))
        await spending.charge_batch(tx, made, outcome.usage, stage=call.terms["stage"])
