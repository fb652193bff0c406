"""Hand-off: one agent decides, and your code gives the job to the next. Usage: `python hand_off.py [MODEL]`."""

import sys
from typing import Literal

from pydantic import BaseModel

from pydantic_ai import Agent, RunUsage

MODEL = sys.argv[1] if len(sys.argv) > 1 else 'local:default'


class Ticket(BaseModel):
    department: Literal['billing', 'repairs']


reception = Agent(MODEL, output_type=Ticket, instructions='Choose the department for this request.')
departments = {
    'billing': Agent(MODEL, instructions='You handle invoices and refunds. Reply in one sentence.'),
    'repairs': Agent(MODEL, instructions='You arrange repairs. Reply in one sentence.'),
}

if __name__ == '__main__':
    request, usage = 'I was billed twice for my order.', RunUsage()
    ticket = reception.run_sync(request, usage=usage).output
    print(f'handed to {ticket.department}')
    print(departments[ticket.department].run_sync(request, usage=usage).output)
    print(f'{usage.requests} requests by both agents')
