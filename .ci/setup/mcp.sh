#!/usr/bin/env bash
# Installs the official MCP servers that tests/mcp runs against.
set -euo pipefail
command -v npm >/dev/null || apt-get install -y --no-install-recommends nodejs npm
command -v ps >/dev/null || apt-get install -y procps
mkdir -p .tools/mcp
npm install --prefix .tools/mcp --no-package-lock --no-audit --no-fund --loglevel=error \
  @modelcontextprotocol/server-everything@2026.8.31 @modelcontextprotocol/server-filesystem@2026.8.31
