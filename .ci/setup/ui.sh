#!/usr/bin/env bash
# Installs the JavaScript clients and the browser that tests/ui drives the adapters with.
set -euo pipefail
command -v npm >/dev/null || apt-get install -y --no-install-recommends nodejs npm
command -v chromium >/dev/null || apt-get install -y --no-install-recommends chromium
mkdir -p .tools/ui
npm install --prefix .tools/ui --no-package-lock --no-audit --no-fund --loglevel=error \
  ai5@npm:ai@5.0.299 ai6@npm:ai@6.0.347 ai7@npm:ai@7.1.21 \
  chat5@npm:@ai-sdk/react@2.0.280 chat6@npm:@ai-sdk/react@3.0.349 chat7@npm:@ai-sdk/react@4.0.192 \
  @ag-ui/client@1.0.5 esbuild@0.28.2 react@19 react-dom@19 zod@4
