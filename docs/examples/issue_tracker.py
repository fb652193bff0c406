"""An MCP server over stdio, for `coding_agent.py`. An issue is a file such as `7.md` in the folder that it is given."""

import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer('tracker', log_level='WARNING')


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def open_issues() -> dict[str, str]:
    """The text of each open issue, by its number."""
    return {path.stem: path.read_text('utf-8') for path in sorted(Path(sys.argv[1]).glob('*.md'))}


@server.tool()
def close_issue(number: int) -> str:
    """Close an issue that is fixed."""
    path = Path(sys.argv[1], f'{number}.md')
    path.rename(path.with_suffix('.closed'))
    return f'Closed issue {number}.'


if __name__ == '__main__':
    server.run()
