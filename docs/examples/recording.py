"""Ask the model once, and replay its replies from then on. Usage: `python recording.py [FOLDER [MODEL]]`."""

import sys

from pydantic_ai import Agent
from pydantic_ai.models.recorded import RecordedModel, RecordingNotFound

agent = Agent(instructions='Look the weather up, then answer in one sentence.')


@agent.tool_plain
def weather(city: str) -> str:
    """The weather in a city."""
    return f'It is sunny in {city}.'


def main(folder: str = 'recordings', model: str = 'local:default') -> None:
    question = 'What is the weather in Paris?'
    print(agent.run_sync(question, model=RecordedModel(model, folder)).output)

    offline = RecordedModel(model, folder, mode='replay')
    print(agent.run_sync(question, model=offline).output)
    try:
        agent.run_sync('What is the weather in Rome?', model=offline)
    except RecordingNotFound as miss:
        print(miss)


if __name__ == '__main__':
    main(*sys.argv[1:])
