"""Tools on built-in types take a short cut past `TypeAdapter`, which must make no difference."""

import json
from typing import Annotated, Any, Literal, Union

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from pydantic_ai import Tool

HINTS = st.recursive(
    st.sampled_from([str, int, float, bool, type(None), Any, Literal['a'], Literal['a', 1, None], Literal[True]]),
    lambda inner: (
        inner.map(lambda item: list[item])
        | st.tuples(st.sampled_from([str, int]), inner).map(lambda pair: dict[pair])
        | st.lists(inner, min_size=2, max_size=3).map(lambda members: Union[tuple(members)])  # noqa: UP007
    ),
    max_leaves=5,
)
VALUES = st.recursive(
    st.sampled_from(['a', '1', 'true', 1, 1.0, 1.5, True, None]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(['1', 'a']), inner, max_size=2),
    max_leaves=3,
)
ARGUMENTS = st.fixed_dictionaries({}, optional=dict.fromkeys(['first', 'second', 'unknown'], VALUES))


def described(hint):
    def tool(first: hint, second: hint = 'unchecked') -> hint: ...

    return Tool(tool).function_schema


def outcome(validate, data):
    try:
        return repr(validate(data))
    except ValidationError as error:
        return str(error)


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(HINTS, st.lists(ARGUMENTS | VALUES.map(lambda value: {'first': value}), min_size=5, max_size=5))
def test_schemas_values_and_errors_are_pydantics(hint, calls):
    short, long = described(hint), described(Annotated[hint, object()])  # a mark that pydantic ignores
    assert (short.json_schema, short.return_schema) == (long.json_schema, long.return_schema)
    for call in calls:
        text = json.dumps(call)
        assert outcome(short.validator.validate_json, text) == outcome(long.validator.validate_json, text)
        assert outcome(short.validator.validate_python, call) == outcome(long.validator.validate_python, call)
