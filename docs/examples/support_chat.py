"""A support agent to chat with. Refunds need your approval.

    python docs/examples/support_chat.py           in the terminal
    pai web -a docs/examples/support_chat.py       in a browser

It uses the embedded model, unless PAI_MODEL names another.
"""

import os

from pydantic_ai import Agent, ModelRetry

ORDERS = {1042: {'item': 'Desk lamp', 'price': 49.0, 'status': 'delivered'}}

agent = Agent(
    os.environ.get('PAI_MODEL', 'local:default'),
    name='support',
    description='Ask about order 1042, or for a refund.',
    instructions='You help customers with their orders.',
)


@agent.tool_plain
def look_up_order(order_id: int) -> dict[str, object]:
    """Get the item, price and status of an order."""
    if order_id not in ORDERS:
        raise ModelRetry(f'There is no order {order_id}.')
    return ORDERS[order_id]


@agent.tool_plain(requires_approval=True)
def refund(order_id: int, reason: str) -> str:
    """Pay the customer back."""
    look_up_order(order_id)['status'] = 'refunded'
    return f'Order {order_id} was refunded: {reason}'


if __name__ == '__main__':
    agent.to_cli_sync(prog_name='support')
