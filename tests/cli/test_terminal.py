"""`pai` on a pty, read through a terminal emulator."""

import os
import shlex
import sys
import threading
import time
from pathlib import Path

import pexpect
import pyte
import pytest

from tests.local.real_model import llama  # noqa: F401
from tests.support import Reply, call, chat, chunk, sse

ROOT = Path(__file__).parents[2]
PAI = shlex.quote(str(Path(sys.executable).with_name('pai')))
PYTHON = shlex.quote(sys.executable)
HELPER = f'{PAI} -a tests.cli.agents'


class Terminal:
    def __init__(self, command, rows=24):
        self.screen, self.raw = pyte.HistoryScreen(80, rows, history=10_000), ''
        self.stream = pyte.Stream(self.screen)
        environment = {**os.environ, 'TERM': 'xterm-256color', 'LC_ALL': 'C.UTF-8'}
        for name in 'COLUMNS', 'LINES', 'NO_COLOR':
            environment.pop(name, None)
        self.process = pexpect.spawn(
            'bash', ['-c', command], cwd=ROOT, env=environment, dimensions=(rows, 80), encoding='utf-8'
        )
        self.screen.write_process_input = self.process.send

    @property
    def text(self):
        scrolled = [''.join(line[column].data for column in range(80)) for line in self.screen.history.top]
        return '\n'.join(line.rstrip() for line in scrolled + self.screen.display).strip('\n')

    def until(self, done, seconds=120):
        deadline, ended = time.monotonic() + seconds, False
        while not done(ended):
            assert not ended and time.monotonic() < deadline, self.text
            try:
                data = self.process.read_nonblocking(65536, 0.1)
                self.raw += data
                self.stream.feed(data)
            except pexpect.TIMEOUT:
                pass
            except pexpect.EOF:
                ended = True

    def see(self, text):
        self.until(lambda ended: text in self.text)

    def prompted(self, prompt='›', after=''):
        self.until(lambda ended: self.text.endswith(prompt) and after in self.text)

    def type(self, text, prompt='›', after=''):
        self.prompted(prompt, after)
        self.process.send(text + '\r')
        self.until(lambda ended: ended or not self.text.endswith(prompt) or text in self.text)

    def exit_code(self):
        self.until(lambda ended: ended)
        self.process.close()
        return self.process.exitstatus


@pytest.fixture
def start():
    started = []
    yield lambda *arguments: started.append(Terminal(*arguments)) or started[-1]
    for terminal in started:
        terminal.process.close(force=True)


@pytest.fixture
def gate():
    event = threading.Event()
    yield event
    event.set()


def said(server):
    return [message['content'] for message in server.sent['messages']]


def test_markdown_streams_and_each_line_ends_up_once(start, server, gate):
    code = '\n'.join(f'print({number})' for number in range(40))
    first = f'# Title\n\nSome **bold** List<int>, [a link](https://example.com/x).\n\n```python\n{code}'
    rest = '\n```\n\n1. one\n\n2. two\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n[1]: https://example.com/cited'
    pieces = [chunk(content=text) for text in rest]
    server.play(sse(chunk(reasoning_content='Hmm.'), chunk(content=first), gate.wait, *pieces, chunk('stop')))
    terminal = start(f'{PAI} Hi')
    terminal.see('print(39)')
    gate.set()
    assert terminal.exit_code() == 0
    assert terminal.text.startswith(
        f'Hmm.\n\nTitle\n\nSome bold List<int>, a link (https://example.com/x).\n\n{code}\n\n 1 one\n'
    )
    assert terminal.text.count(' 2 two') == terminal.text.count('[1]: https://example.com/cited') == 1
    assert '\x1b[1mbold' in terminal.raw and '|' not in terminal.text
    assert not terminal.screen.cursor.hidden


def test_no_words_are_lost_to_the_layout(start, server):
    wide = '|a' * 40 + '|\n' + '|-' * 40 + '|\n' + '|x' * 39 + '|wide|'
    server.play(chat('\n\n'.join(['> ' * 40 + 'deep', wide, '|a|\n|-|\n|`x | spare`|', '<div>\nhtml\n</div>'])))
    terminal = start(f'{PAI} Hi')
    assert terminal.exit_code() == 0
    assert all(word in terminal.text.replace('\n', '') for word in ('deep', 'wide', 'spare', 'html'))


def test_control_characters_are_inert(start, server):
    hostile = '\x1b]0;owned\x07 \x9b2J \x1b]52;c;eA==\x07'
    encoded = '<https://example.com/%1b%5d0;owned%07> &#x202e; &#13; [red]plain[/red]'
    server.play(chat(call('weather', city=hostile)), chat(f'{hostile}\n\n```\n{hostile}\n```\n\n{encoded}'))
    terminal = start(f'{HELPER} Hi')
    assert terminal.exit_code() == 0
    assert not any(active in terminal.raw for active in ('\x1b]', '\x07', '\x9b', '\u202e'))
    assert terminal.text.count(r'\x1b]0;owned\x07') == 4 and '[red]plain[/red]' in terminal.text.replace('\n', '')


def test_ctrl_c_stops_the_answer_and_not_the_chat(start, server, gate):
    server.play(sse(chunk(content='Once upon'), gate.wait), chat(call('slow')), chat('Still here'))
    terminal = start(HELPER)
    terminal.type('A story')
    terminal.see('Once upon')
    terminal.process.sendintr()
    terminal.type('A slow tool', after='Stopped.')
    terminal.see('→ slow')
    terminal.process.sendintr()
    terminal.see('Ctrl-C again')
    terminal.process.sendintr()
    terminal.type('Hello?')
    terminal.prompted(after='Still here')
    assert said(server)[:3] == ['A story', 'Once upon', 'A slow tool'] and 'interrupted' in said(server)[4]
    terminal.process.send('never sent\x03')
    terminal.prompted(after='never sent')
    Path(os.environ['DELETED']).write_text('lets the slow tool end')
    terminal.process.sendeof()
    assert terminal.exit_code() == 0
    assert '--resume' in terminal.text and len(server.requests) == 3


def test_ctrl_c_on_one_prompt(start, server, gate):
    server.play(sse(chunk(content='Once upon'), gate.wait))
    terminal = start(f'exec {PAI} Hi')
    terminal.see('Once upon')
    terminal.process.sendintr()
    assert terminal.exit_code() == 130
    assert 'Traceback' not in terminal.text and not terminal.screen.cursor.hidden


def test_approvals_are_asked_on_the_terminal_between_pipes(start, server, deleted, gate):
    calls = [call('delete', path=path) for path in ('a' * 300, 'b', 'c')]
    server.play(lambda request: gate.wait() and chat(*calls)(request), chat('Finished'))
    terminal = start(f'echo y | {HELPER} Delete | cat')
    terminal.until(lambda ended: server.requests)
    terminal.process.send('y\r')  # typed before the question, so it answers nothing
    gate.set()
    terminal.type('', 'why not]')
    assert 'a' * 300 in terminal.text.replace('\n', '')
    terminal.type('y', 'why not]', after='"path": "b"')
    terminal.type('keep that one', 'why not]', after='"path": "c"')
    assert (terminal.exit_code(), deleted()) == (0, ['b'])
    assert 'denied' in said(server)[-3] and 'keep that one' in said(server)[-1]


def test_a_delegates_approval_survives_leaving(start, server, deleted):
    task = call('delegate_task', agent_name='helper', task='Delete a')
    server.play(chat(task), chat(call('delete', path='a')), chat('Gone'), chat('All done'))
    first = start(f'exec {HELPER}:boss Go')
    first.prompted('why not]')
    first.process.sendintr()
    assert (first.exit_code(), deleted()) == (130, [])
    second = start(f'{HELPER}:boss -c')
    second.type('yes', 'why not]')
    second.type('/exit', after='All done')
    assert (second.exit_code(), deleted()) == (0, ['a'])


def test_commands_and_errors_in_a_chat(start, server):
    server.play(Reply({'error': 'overloaded'}, 400), chat('First'), chat('Second'))
    terminal = start(f'{PAI} --no-store')
    terminal.type('Fail')
    terminal.type('/new', after='overloaded')
    terminal.type('/etc/hosts is\x1b\rwhat?', after='A new conversation')
    terminal.type('/model nope', after='First')
    terminal.type('/model openai-chat:other', after="needs a provider's prefix")
    terminal.type('More', after='Now using')
    terminal.type('/usage', after='Second')
    terminal.type('/what', after='20 in, 10 out')
    terminal.type('/exit', after='Alt-Enter')
    assert terminal.exit_code() == 0
    assert (server.sent['model'], said(server)) == ('other', ['/etc/hosts is\nwhat?', 'First', 'More'])


def test_an_output_that_did_not_stream_is_shown(start, server):
    server.play(chat('quiet'), chat(call('final_result', name='Oslo', population=7)))
    terminal = start(f'{HELPER}:shouting -q Hi && {HELPER}:typed -q Hi')
    assert terminal.exit_code() == 0
    assert terminal.text == 'quiet\n\nQUIET\n\n{\n  "name": "Oslo",\n  "population": 7.0\n}'


def test_to_cli(start, server, gate):
    server.play(sse(chunk(content='Once upon'), gate.wait), chat(call('owner')))
    program = (
        'import asyncio; from tests.cli.agents import agent; from pydantic_ai import UsageLimits\n'
        "history = [{'role': 'user', 'content': 'Earlier'}, {'role': 'assistant', 'content': 'Yes'}]\n"
        "options = 'Grace', 'mine', history, {'temperature': 0.5}, UsageLimits(request_limit=2), 'openai-chat:m'\n"
        "asyncio.run(agent.to_cli(*options)); print('returned', len(history))"
    )
    terminal = start(f'{PYTHON} -c {shlex.quote(program)}')
    terminal.type('A story', 'mine ›')
    terminal.see('Once upon')
    terminal.process.sendintr()
    terminal.type('Who?', after='Stopped.')
    terminal.type('/exit', after='request_limit of 2')
    assert terminal.exit_code() == 0 and 'returned 2' in terminal.text
    assert (server.sent['temperature'], said(server)[0], said(server)[-1]) == (0.5, 'Earlier', 'Grace')


def test_the_example(start, server):
    server.play(chat(call('refund', order_id=1042, reason='broken')), chat('Refunded'))
    terminal = start(f'{PYTHON} docs/examples/support_chat.py')
    terminal.type('Refund 1042', 'support ›')
    terminal.type('y', 'why not]')
    terminal.type('/exit', after='Refunded')
    assert terminal.exit_code() == 0
    assert said(server)[-1] == 'Order 1042 was refunded: broken'


def test_with_no_key_it_offers_the_embedded_model(start, monkeypatch, llama):  # noqa: F811
    monkeypatch.delenv('PAI_MODEL')
    refused = start(f'{PAI} Hi')
    refused.type('n', '[y/N]')
    assert refused.exit_code() == 2
    terminal = start(f"{PAI} 'What is the capital of France? Answer in one word.'")
    terminal.type('y', '[y/N]')
    assert terminal.exit_code() == 0
    assert 'Paris' in terminal.text
