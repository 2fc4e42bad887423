from tests.support.panel import table

VOTE = table(["ann", "bob"], vote="number", routing=False, max_rounds=1)


class Counted:
    """A step's function that notes its arguments. Exceptions among `outcomes` are raised, and the last repeats."""

    def __init__(self, *outcomes):
        self.calls = []
        self._outcomes = outcomes or [None]

    def __call__(self, *args):
        self.calls.append(args)
        outcome = self._outcomes[min(len(self.calls), len(self._outcomes)) - 1]
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


async def answered(rt, run, *answers):
    for pause, answer in zip(run.pauses, answers, strict=True):
        await rt.answer(pause.id, answer)
    return await rt.wait(run.id)
