"""Times every workload of the `bench_*.py` files, at a usual size and at ten times that.

    make bench                                   # everything
    make bench ARGS='tools --against PYTHON'     # names that contain 'tools', beside another installation

The figure is the median CPU time of one job, in a process of its own. A workload's server is counted if it runs in
that process.
"""

import argparse
import asyncio
import importlib
import json
import statistics
import subprocess
import sys
import time
from contextlib import asynccontextmanager
from pathlib import Path

HERE = Path(__file__).parent
SCALES = 1, 10


def workloads(file):
    return importlib.import_module(f'tests.benchmarks.{file}').WORKLOADS


def cpu_seconds():
    import resource

    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


async def measure(file, name, scale):
    async with asynccontextmanager(workloads(file)[name])(scale) as job:
        # A job that needs fresh inputs comes with a function that makes them, which is not timed.
        make_inputs, job = job if isinstance(job, tuple) else (tuple, job)
        await job(*make_inputs())
        samples, deadline = [], time.monotonic() + 0.5
        while len(samples) < 3 or time.monotonic() < deadline:
            inputs, start = make_inputs(), cpu_seconds()
            await job(*inputs)
            samples.append(cpu_seconds() - start)
    return statistics.median(samples) * 1000


def in_process(python, *job):
    command = [python, '-m', 'tests.benchmarks.run', '--job', json.dumps(job)]
    done = subprocess.run(command, cwd=HERE.parents[1], capture_output=True, text=True)
    if done.returncode and python == sys.executable:
        sys.exit(done.stderr)
    return None if done.returncode else float(done.stdout.splitlines()[-1])


def row(file, name, against):
    ours = [in_process(sys.executable, file, name, scale) for scale in SCALES]
    others = [against and in_process(against, file, name, scale) for scale in SCALES]
    ratios = [other and other / own for own, other in zip(ours, others, strict=True)]
    cells = [f'{figure:,.1f}' if figure else '' for figure in (*ours, others[0], *ratios)]
    return f'| {name} | {" | ".join(cells)} |'


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('pattern', nargs='?', default='')
    parser.add_argument('--against', metavar='PYTHON', help='an interpreter that has another pydantic_ai installed')
    parser.add_argument('--job', help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.job:
        print(asyncio.run(measure(*json.loads(options.job))))
        return
    print(
        '| Job | Ours, ms | At 10x the size | Other, ms | Times cheaper | At 10x the size |\n|---|--:|--:|--:|--:|--:|'
    )
    for file in sorted(path.stem for path in HERE.glob('bench_*.py')):
        for name in workloads(file):
            if options.pattern in f'{file} {name}':
                print(row(file, name, options.against), flush=True)


if __name__ == '__main__':
    main()
