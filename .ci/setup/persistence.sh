#!/usr/bin/env bash
# PostgreSQL and the Temporal dev server. The tests start and stop both.
set -euo pipefail

compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || DEBIAN_FRONTEND=noninteractive apt-get install -y postgresql
[ -x .tools/temporal/bin/temporal ] || micromamba create -q -y -p "$PWD/.tools/temporal" -c conda-forge temporalio-cli
