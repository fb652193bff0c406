"""One agent behind `useChat`, AG-UI and A2A. Its refunds need approval.

Run it with `uvicorn chat_server:app` in this folder, with OPENAI_API_KEY set.
"""

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route

from pydantic_ai import Agent
from pydantic_ai.ui.a2a import a2a_app
from pydantic_ai.ui.ag_ui import AGUIAdapter
from pydantic_ai.ui.vercel_ai import VercelAIAdapter

agent = Agent('openai:gpt-5.2', name='support', description='Refunds orders.', defer_model_check=True)
refunded: list[str] = []


@agent.tool_plain(requires_approval=True)
def refund(order: str) -> str:
    """Pay an order back."""
    refunded.append(order)
    return f'Refunded {order}'


async def vercel(request: Request) -> Response:
    return await VercelAIAdapter.dispatch_request(request, agent=agent, sdk_version=6)


async def ag_ui(request: Request) -> Response:
    return await AGUIAdapter.dispatch_request(request, agent=agent)


app = Starlette(
    routes=[
        Route('/api/chat', vercel, methods=['POST']),
        Route('/ag-ui', ag_ui, methods=['POST']),
        Mount('/a2a', a2a_app(agent)),
    ]
)
