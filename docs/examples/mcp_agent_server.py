"""An agent as an MCP server over stdio. Point any MCP client at this script, and give it `OPENAI_API_KEY`."""

from pydantic_ai import Agent

poet = Agent(
    'openai:gpt-5.2',
    name='poet',
    description='Writes a short poem on any theme.',
    instructions='Reply in verse.',
    defer_model_check=True,
)
server = poet.to_mcp()

if __name__ == '__main__':
    server.run()
