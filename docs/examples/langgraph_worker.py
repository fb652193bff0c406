"""An agent as the worker node of a LangGraph workflow. It needs `langgraph` and `OPENAI_API_KEY`."""

import asyncio
from typing import Annotated, TypedDict

from langchain_core.tools import InjectedToolArg, tool
from langgraph.graph import END, START, StateGraph
from pydantic import BaseModel

from pydantic_ai import Agent, ModelMessagesTypeAdapter
from pydantic_ai.ext.langchain import LangChainToolset


@tool
def order_status(order: int, customer: Annotated[str, InjectedToolArg]) -> str:
    """Look up one of the customer's orders."""
    return f'Order {order} of customer {customer} ships today.'


class Answer(BaseModel):
    reply: str
    needs_human: bool


worker = Agent(
    'openai:gpt-5.2',
    deps_type=str,
    output_type=Answer,
    toolsets=[LangChainToolset([order_status], injected=lambda ctx: {'customer': ctx.deps})],
    defer_model_check=True,
)


class Ticket(TypedDict, total=False):
    customer: str
    question: str
    reply: str
    needs_human: bool
    history: str  # JSON, which any checkpointer can store


async def answer(ticket: Ticket) -> Ticket:
    history = ModelMessagesTypeAdapter.validate_json(ticket.get('history', '[]'))
    result = await worker.run(ticket['question'], deps=ticket['customer'], message_history=history)
    return {**result.output.model_dump(), 'history': result.all_messages_json().decode()}


def escalate(ticket: Ticket) -> Ticket:
    return {'reply': f'{ticket["reply"]} A colleague will follow up.'}


graph = StateGraph(Ticket).add_node(answer).add_node(escalate).add_edge(START, 'answer')
workflow = graph.add_conditional_edges('answer', lambda ticket: 'escalate' if ticket['needs_human'] else END).compile()

if __name__ == '__main__':
    print(asyncio.run(workflow.ainvoke({'customer': 'c-7', 'question': 'Where is order 12?'}))['reply'])
