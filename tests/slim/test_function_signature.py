import ast
import inspect
import sys
import types
import typing
from typing import Literal

import pytest
import typing_extensions
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, Field, TypeAdapter

from pydantic_ai import Tool
from pydantic_ai.function_signature import (
    FunctionParam,
    FunctionSignature,
    GenericTypeExpr,
    SimpleTypeExpr,
    get_conflicting_type_names,
    python_names,
    render_stubs,
)

seeded = settings(
    max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=[*HealthCheck]
)


def record(required=(), **properties):
    return {'type': 'object', 'properties': properties, 'required': list(required)}


def ref(name):
    return {'$ref': f'#/$defs/{name}'}


def signature(parameters, returned=None, name='f', **options):
    return FunctionSignature.from_schema(name=name, parameters_schema=parameters, return_schema=returned, **options)


def hint(schema, **definitions):
    return str(signature({**record(x=schema), '$defs': definitions}).params['x'].type)


@pytest.fixture(scope='module', autouse=True)
def forget_stubs():
    yield
    sys.modules.pop('stubs', None)


def load(*signatures):
    """Runs the stubs as a module, as only valid Python with every name defined can be."""
    module = sys.modules['stubs'] = types.ModuleType('stubs')
    exec(f'from __future__ import annotations\n{render_stubs(signatures, valid_typing=True)}', vars(module))
    for value in list(vars(module).values()):
        if getattr(value, '__module__', None) == 'stubs':
            typing_extensions.get_type_hints(value)
    return module


STR, INT = {'type': 'string'}, {'type': 'integer'}


@pytest.mark.parametrize(
    ('schema', 'expected'),
    [
        ({'type': ['string', 'null']}, 'str | None'),
        ({'anyOf': [STR, {'oneOf': [INT, STR]}]}, 'str | int'),
        ({'anyOf': [STR, {}]}, 'Any'),
        ({**STR, 'nullable': True}, 'str | None'),
        ({**STR, 'anyOf': [{'format': 'date'}, {'format': 'time'}]}, 'str'),
        ({'enum': ['a', 1, True, None, 1.5]}, "Literal['a', 1, True] | None | float"),
        ({'const': "it's"}, 'Literal["it\'s"]'),
        ({'enum': []}, 'Any'),
        ({'oneOf': [{'const': 1}, STR, {'enum': [True, 1]}]}, 'Literal[1, True] | str'),
        ({'type': 'array'}, 'list[Any]'),
        ({'type': 'array', 'prefixItems': [STR, INT], 'maxItems': 2}, 'tuple[str, int]'),
        ({'type': 'array', 'prefixItems': [STR]}, 'list[Any]'),
        ({'type': 'object'}, 'dict[str, Any]'),
        ({'type': 'object', 'additionalProperties': {'type': 'number'}}, 'dict[str, float]'),
        ({'allOf': [STR]}, 'str'),
        ({'$ref': 'https://example.com/schema.json'}, 'Any'),
        (ref('Missing'), 'Any'),
        (True, 'Any'),
    ],
)
def test_hints(schema, expected):
    assert hint(schema) == expected


def test_pointers_are_unescaped():
    assert hint(ref('a~1b%20c'), **{'a/b c': INT}) == 'int'
    assert hint(ref('pair/anyOf/1'), pair={'anyOf': [STR, INT]}) == 'int'


def test_recursive_aliases_end_in_any():
    assert hint(ref('Tree'), Tree={'anyOf': [INT, {'type': 'array', 'items': ref('Tree')}]}) == 'int | list[Any]'
    assert hint(ref('A'), A=ref('B'), B=ref('A')) == 'Any'


class Author(BaseModel):
    books: list['Book']


class Book(BaseModel):
    """A book."""

    kind: Literal['novel', 'poem']
    author: Author | None = None
    pages: int = Field(ge=1, description='With the index.')


def test_a_tool_with_recursive_models():
    def lend(book: Book, days: int = 14) -> list[Author]:
        """Lend a book.

        Args:
            days: For how long.
        """

    definition = Tool(lend).tool_def
    assert definition.render_signature('...') == (
        'def lend(*, book: Book, days: int = 14) -> list[Author]:\n'
        '    """\n    Lend a book.\n\n    days: For how long.\n    """\n    ...'
    )
    stubs = load(definition.function_signature)
    assert typing.get_type_hints(stubs.Author) == {'books': list[stubs.Book]}
    source = render_stubs([definition.function_signature])
    assert source.count('class ') == 2
    assert '    author: NotRequired[Author | None]\n    pages: int\n    """With the index. (minimum: 1)"""' in source


def test_a_reference_to_the_root():
    stubs = load(signature(record(['name'], name=STR, parent={'$ref': '#'})))
    parent = typing.get_type_hints(stubs.f)['parent']
    assert typing_extensions.get_type_hints(parent) == {'name': str, 'parent': parent}


def test_all_of_merges_records():
    schema = {'allOf': [ref('Base'), record(['b'], b=INT)], '$defs': {'Base': record(['a'], a=STR)}}
    assert set(signature(schema).render('...')[9:-17].split(', ')) == {'a: str', 'b: int'}


def test_variants_share_their_parents_properties():
    shape = {**record(['id'], id=INT), 'oneOf': [record(['r'], r=INT), record(['w'], w=INT)]}
    assert {frozenset(one.fields) for one in signature(record(x=shape)).referenced_types} == {
        frozenset({'id', 'r'}),
        frozenset({'id', 'w'}),
    }


def test_recursive_variants_that_extend_their_parent():
    definitions = {
        'Pet': {**record(friend=ref('Pet')), 'oneOf': [ref('Cat'), ref('Dog')]},
        'Cat': {'allOf': [ref('Pet'), record(lives=INT)]},
        'Dog': {'allOf': [ref('Pet'), record(breed=STR)]},
    }
    found = signature({**record(pet=ref('Pet')), '$defs': definitions})
    assert {one.name: set(one.fields) for one in found.referenced_types} == {
        'Cat': {'friend', 'lives'},
        'Dog': {'friend', 'breed'},
    }
    assert str(found.params['pet'].type) == str(found.referenced_types[0].fields['friend'].type) == 'Cat | Dog'


def test_open_objects_take_other_keys():
    assert signature({'type': 'object'}).render('...').startswith('def f(**kwargs: Any)')
    schema = {**record(['kwargs'], kwargs={**record(a=STR), 'additionalProperties': True}), 'additionalProperties': INT}
    source = render_stubs([signature(schema)])
    assert "class FKwargs(TypedDict, extra_items='Any'):" in source
    assert 'def f(*, kwargs: FKwargs, **kwargs_: int)' in source


def test_names_that_are_not_identifiers():
    headers = {**record(['content-type'], **{'content-type': STR, 'class': INT}), 'title': 'http headers'}
    found = signature(record(**{'from': STR, 'user-id': INT, 'user_id': INT, '2fa': headers}), name='mail.send')
    assert found.keywords == {'from_': 'from', 'user_id_2': 'user-id', 'user_id': 'user_id', '_2fa': '2fa'}
    stubs = load(found)
    assert list(inspect.signature(stubs.mail_send).parameters) == list(found.keywords)
    assert typing_extensions.get_type_hints(stubs.HttpHeaders) == {'content-type': str, 'class': int}
    assert python_names(['list', 'Any', 'a b'], top_level=True) == {'list': 'list_', 'Any': 'Any_', 'a b': 'a_b'}


def test_a_conflict_spreads_to_the_types_that_hold_it():
    def user(name, address):
        definitions = {'User': record(home=ref('Address')), 'Address': address, 'Tag': record(text=STR)}
        return signature({**record(user=ref('User'), tag=ref('Tag')), '$defs': definitions}, name=name)

    both = [user('a', record(city=STR)), user('b', record(street=STR))]
    assert get_conflicting_type_names(both) == {'User', 'Address'}
    stubs = load(*both)
    assert typing_extensions.get_type_hints(stubs.b_User) == {'home': stubs.b_Address}
    assert render_stubs(both).count('class Tag(') == 1


def test_one_name_for_two_types_of_one_tool():
    def holding(item):
        return {**record(item=ref('Item')), '$defs': {'Item': item}}

    stubs = load(signature(holding(record(a=STR)), holding(record(a=INT))))
    returned = typing_extensions.get_type_hints(typing.get_type_hints(stubs.f)['return'])['item']
    assert typing_extensions.get_type_hints(returned) == {'a': int}
    assert typing_extensions.get_type_hints(typing.get_type_hints(stubs.f)['item']) == {'a': str}


def test_built_by_hand():
    tags = FunctionParam(name='tags', type=GenericTypeExpr('list', [SimpleTypeExpr('str')]), required=False)
    made = FunctionSignature(name='tag', params={'tags': tags}, return_type=SimpleTypeExpr('None'), is_async=True)
    assert (
        made.render('a = 1\nreturn') == 'async def tag(*, tags: NotRequired[list[str]]) -> None:\n    a = 1\n    return'
    )
    assert made.render('...', name='g', is_async=False, description='Hi.', valid_typing=True) == (
        'def g(*, tags: list[str] = ...) -> None:\n    """Hi."""\n    ...'
    )


def test_huge_and_deep_schemas_stay_in_bounds():
    doubling = {f'D{n}': {'prefixItems': [ref(f'D{n + 1}')] * 9, 'maxItems': 9, 'type': 'array'} for n in range(30)}
    assert len(hint(ref('D0'), **doubling)) < 1_000_000
    deep = STR
    for _ in range(5000):
        deep = {'type': 'array', 'items': deep}
    assert hint(deep).count('list[') < 40
    chain = {f'R{n}': record(next=ref(f'R{n + 1}')) for n in range(3000)}
    assert len(signature({**record(x=ref('R0')), '$defs': chain}).referenced_types) == 3000


nasty = ['"""', '"', "'''", '\\', '\n', '\r', '\0', '\x0c', '\x1b', '\ud800', '\u2028', '#', ' ', '\\N{', 'import os']
texts = st.lists(st.sampled_from(nasty) | st.text(max_size=3), max_size=6).map(''.join)
awkward = ['class', 'None', 'str', 'list', 'Any', 'TypedDict', 'A', 'B', 'a-b', 'a_b', '__x', '', 'ﬁ', 'fi', 'kwargs']
names = st.sampled_from([*awkward, '__debug__', '1', '²', '_']) | texts
leaves = st.one_of(
    st.sampled_from([STR, INT, {'type': 'null'}, {}, {'$ref': '#'}, ref('A'), ref('B')]),
    st.fixed_dictionaries({'enum': st.lists(texts | st.integers() | st.floats() | st.none(), max_size=3)}),
    st.fixed_dictionaries({'description': texts, 'pattern': texts, 'default': texts | st.floats()}),
)


def records(inner):
    optional = {'title': names, 'description': texts, 'required': st.lists(names, max_size=2)}
    properties = st.dictionaries(names, inner, max_size=4)
    return st.fixed_dictionaries({'properties': properties}, optional={**optional, 'additionalProperties': inner})


schemas = st.recursive(
    leaves,
    lambda inner: st.one_of(
        records(inner),
        st.fixed_dictionaries({'items': inner}),
        st.dictionaries(st.sampled_from(['anyOf', 'oneOf', 'allOf']), st.lists(inner, max_size=3), max_size=1),
    ),
    max_leaves=6,
)
roots = st.builds(lambda root, a, b: {**root, '$defs': {'A': a, 'B': b}}, records(schemas), schemas, schemas)


@seeded
@given(st.dictionaries(names, st.tuples(roots, roots, texts), min_size=1, max_size=2))
def test_stubs_are_only_definitions_and_every_name_resolves(tools):
    functions = python_names(tools, top_level=True)
    found = [signature(*pair, name=functions[name], description=text) for name, (*pair, text) in tools.items()]
    for source in render_stubs(found), render_stubs(found, valid_typing=True):
        tree = ast.parse(source.encode())
        assert [node.name for node in tree.body if isinstance(node, ast.FunctionDef)] == list(functions.values())
        assert {node.func.id for node in ast.walk(tree) if isinstance(node, ast.Call)} <= {'TypedDict'}
        assert not any(isinstance(node, ast.Import) for node in ast.walk(tree))
    stubs = load(*found)
    for one, (parameters, *_) in zip(found, tools.values(), strict=True):
        accepted = inspect.signature(getattr(stubs, one.name)).parameters
        assert {one.keywords[keyword] for keyword in accepted} >= set(parameters['properties'])


@seeded
@given(texts)
def test_a_description_reads_back_from_the_docstring(text):
    [function] = ast.parse(signature(record(), description=text).render('pass')).body
    assert (ast.get_docstring(function, clean=False) or '').split() == text.replace('\ud800', '\ufffd').split()
    assert len(function.body) == 1 + bool(text.strip())


keywords = ['type', 'properties', 'required', 'items', 'prefixItems', 'anyOf', 'allOf', '$ref', 'enum', 'title']
junk = st.recursive(
    st.sampled_from([None, True, 3, 'object', 'array', '#', '#/properties', '#/anyOf/0']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(keywords), inner, max_size=4),
    max_leaves=15,
)


@seeded
@given(junk, junk)
def test_malformed_schemas_still_give_a_function(parameter, returned):
    assert 'x' in inspect.signature(load(signature(record(x=parameter), returned)).f).parameters


hints = st.recursive(
    st.sampled_from([str, int, float, bool, Literal['a', 2]]),
    lambda inner: st.one_of(
        inner.map(lambda item: list[item]),
        inner.map(lambda item: dict[str, item]),
        inner.map(lambda item: item | None),
        st.tuples(inner, inner).map(lambda pair: tuple[pair]),
        st.tuples(inner, inner).map(lambda pair: pair[0] | pair[1]),
    ),
    max_leaves=5,
)


@seeded
@given(hints)
def test_a_hint_survives_the_trip_through_its_schema(original):
    assert eval(hint(TypeAdapter(original).json_schema())) == original
