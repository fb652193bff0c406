"""Search tools. Import `duckduckgo`, `tavily` or `exa`: each needs only the extra of its name."""
