"""Put questions to a folder of documents, answer what the panel asks back, and write a report.

python scripts/examples/ask_documents.py questions.txt documents/ answers.xlsx
"""

import asyncio
import sys
from pathlib import Path

from roundtable import Roundtable


async def research(questions: str, documents: str, out: str) -> str:
    async with Roundtable() as rt:
        while True:
            summary = await rt.batch(questions, "research", out=out, sources=[documents])
            groups = [group for group in await rt.inbox(batch=summary.name) if group.kind == "clarification"]
            if not groups:
                return await rt.report(summary.name)
            for group in groups:
                reply = await asyncio.to_thread(input, f"{len(group.pauses)} rows ask: {group.question!r} ")
                for pause in group.pauses:
                    await rt.answer(pause.id, reply or None, action="accept" if reply else "decline")


report = Path(sys.argv[3]).with_suffix(".html")
report.write_text(asyncio.run(research(*sys.argv[1:4])), encoding="utf-8")
print(f"Wrote {sys.argv[3]} and {report}.")
