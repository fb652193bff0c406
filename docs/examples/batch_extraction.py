"""Extract the invoices in a folder of `.txt` files to JSON lines. Kill it, and run it again to go on.

Usage: `python batch_extraction.py FOLDER OUTPUT.jsonl [MODEL]`
"""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from pydantic_ai import Agent
from pydantic_ai.batch import Batch, RateLimit


class Invoice(BaseModel):
    vendor: str
    total: float


def main(folder: str, output: str, model: str = 'local:default') -> int:
    batch = Batch(
        Agent(model, output_type=Invoice, instructions='Extract the vendor and the total of the invoice.'),
        sorted(Path(folder).glob('*.txt')),
        prompt=lambda path: path.read_text('utf-8-sig'),
        concurrency=4,
        rate_limit=RateLimit(requests_per_minute=3000, tokens_per_minute=1_000_000),
        ordered=True,
        checkpoint=f'{output}.checkpoint',
    )
    # Finished items come back from the checkpoint, so each run writes the whole output.
    with open(output, 'w', encoding='utf-8') as lines:
        for result in batch:
            if result.error:
                print(f'{result.item.name!r} failed: {result.error!r}', file=sys.stderr)
            else:
                print(json.dumps({'file': result.item.name, **result.output.model_dump()}), file=lines)
    print(batch.totals)
    return 1 if batch.totals.failed else 0


if __name__ == '__main__':
    sys.exit(main(*sys.argv[1:]) if len(sys.argv) in (3, 4) else __doc__)
