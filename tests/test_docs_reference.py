"""The reference names everything that is public. What is public is worked out from the code.

A class is described in the sections that have its name in their heading, and in the table rows that have it in their
first cell. Its members must stand there in backticks.
"""

import ast
import inspect
import re
from collections import defaultdict
from enum import Enum
from functools import cache
from pathlib import Path
from typing import get_args, get_type_hints

import attrs
import pytest

import wakeful
import wakeful.testing
from wakeful.kernel.state.entries import FAILED_CAUSE, TRIAL_CAUSE, Notice

ROOT = Path(__file__).parent.parent
EXPORTS = {name: getattr(module, name) for module in (wakeful, wakeful.testing) for name in module.__all__}
NOT_FOR_PROGRAMS = "For wakeful's own adapters"  # the heading over members that need no more than a mention


# What the reference says


@cache
def reference():
    index = (ROOT / "docs" / "README.md").read_text()
    pages = re.findall(r"\]\((\S+\.md)\)", index.partition("## Reference")[2].partition("\n## ")[0])
    text = "\n".join((ROOT / "docs" / page).read_text() for page in pages)
    return re.sub(r"^```.*?^```", "", text, flags=re.DOTALL | re.MULTILINE)


def code_words(text):
    return {word for span in re.findall("`([^`\n]+)`", text) for word in re.findall(r"\w+", span)}


def sections():
    """Each heading, with all that is under it."""
    for heading in re.finditer(r"^(#+) (.+)\n", reference(), re.MULTILINE):
        rest = reference()[heading.end() :]
        yield heading[2], re.split(rf"^#{{1,{len(heading[1])}}} ", rest, maxsplit=1, flags=re.MULTILINE)[0]


def section(title):
    return "\n".join(text for heading, text in sections() if heading == title)


def rows(text):
    """Each table row's first cell, with the whole row."""
    return [(row[1], row[0]) for row in re.finditer(r"^\|([^|\n]+)\|.*", text, re.MULTILINE)]


def words_about(name, places):
    return code_words("\n".join(text for title, text in places if name in code_words(title)))


@cache
def all_places():
    return [*sections(), *rows(reference())]


# What the code has


def members(cls):
    """By name. A member that is inherited belongs to its base, if that is exported."""
    if issubclass(cls, Enum):
        return dict.fromkeys(member.value for member in cls)
    found = {}
    for base in cls.__mro__:
        if base is not cls and base in EXPORTS.values():
            break
        if base.__module__.startswith("wakeful."):
            found = dict.fromkeys(inspect.get_annotations(base)) | dict(vars(base)) | found
            found = (
                dict.fromkeys(re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", inspect.getsource(base))) | found
            )
    hidden = words_about(cls.__name__, rows(section(NOT_FOR_PROGRAMS)))
    inherited = [base for base in cls.__mro__[1:] if base in EXPORTS.values()]
    return {
        name: getattr(member, "__func__", member)
        for name, member in found.items()
        if not name.startswith(("_", "test_")) and name not in hidden
        if not any(hasattr(base, name) for base in inherited)
    }


def classes_in(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("wakeful."):
        yield hint
    for argument in get_args(hint):
        yield from classes_in(argument)


def handed_out_by(cls):
    """The classes of its fields, and those that its methods return. A protocol's methods are for others to write."""
    if getattr(cls, "_is_protocol", False):
        return
    for name, member in members(cls).items():
        if inspect.isfunction(member):
            yield from classes_in(get_type_hints(member).get("return"))
        elif attrs.has(cls):
            yield from classes_in(get_type_hints(cls).get(name))


def public_classes(*objects):
    """The exported ones, those of these objects' attributes, and all that can be reached from them."""
    waiting = [each for each in EXPORTS.values() if inspect.isclass(each)]
    for each in objects:
        waiting += [cls for name in members(type(each)) for cls in classes_in(type(getattr(each, name)))]
    found = set()
    while waiting:
        if (cls := waiting.pop()) not in found:
            found.add(cls)
            waiting += handed_out_by(cls)
    return found


def keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}


@cache
def calls():
    """By the name that is called: each call in the source, with the function that it is in."""
    found = defaultdict(list)
    for tree in source():
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                for call in (node for node in ast.walk(function) if isinstance(node, ast.Call)):
                    found[getattr(call.func, "attr", getattr(call.func, "id", None))].append((call, function))
    return found


@cache
def source():
    files = [file for folder in ("kernel", "actors", "adapters") for file in (ROOT / folder).rglob("*.py")]
    return [ast.parse(file.read_text()) for file in files]


@cache
def constants():
    assignments = [node for tree in source() for node in tree.body if isinstance(node, ast.Assign)]
    return {ast.unparse(each.targets[0]): each.value for each in assignments}


def texts_given_to(name, parameters, parameter, seen=()):
    """Every literal text that reaches this parameter, directly or through other functions' parameters."""
    position = parameters.index(parameter)
    for call, function in calls()[name] if name not in seen else ():
        given = call.args[position : position + 1] + [kw.value for kw in call.keywords if kw.arg == parameter]
        own = [each.arg for each in function.args.args + function.args.kwonlyargs if each.arg != "self"]
        for value in given:
            for choice in (value.body, value.orelse) if isinstance(value, ast.IfExp) else (value,):
                word = ast.unparse(choice)
                literal = constants().get(word.rpartition(".")[2], choice)
                if word in own:
                    yield from texts_given_to(function.name, own, word, (*seen, name))
                elif isinstance(literal, ast.Constant) and isinstance(literal.value, str):
                    yield literal.value


def values_of(cls, field):
    return set(texts_given_to(cls.__name__, list(inspect.signature(cls).parameters), field))


# The two, side by side


def test_it_has_every_exported_name():
    assert set(EXPORTS) - code_words(reference()) == set()


def test_it_has_every_option_of_open_scheduler():
    options = set(inspect.signature(wakeful.open_scheduler).parameters)
    assert options - code_words(section("`open_scheduler`")) == set()


@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_it_has_every_field_method_and_keyword_of_every_public_class(anyio_backend):
    async with wakeful.open_scheduler(":memory:") as scheduler:
        classes = public_classes(scheduler, scheduler.for_owner("user-1"))
    assert {"Inbox", "OwnerBudgets", "EventStream", "Node", "Amounts"} <= {cls.__name__ for cls in classes}

    missing = {}
    for cls in classes:
        names = set(members(cls))
        if not cls.__name__.startswith("Owner"):  # an owner's methods take the keywords of the scheduler's
            names = names.union(*map(keywords, filter(inspect.isfunction, members(cls).values())))
        if names := names - words_about(cls.__name__, all_places()):
            missing[cls.__name__] = names
    assert missing == {}


def first_cells(title):
    return code_words(" ".join(cell for cell, _ in rows(section(title))))


def test_it_has_exactly_the_kinds_of_event():
    assert values_of(wakeful.Event, "kind") == first_cells("`Event`")


def test_it_has_exactly_the_kinds_of_trouble():
    assert values_of(wakeful.Trouble, "kind") == first_cells("`Trouble`")


def test_it_has_exactly_the_causes_of_alerts():
    of_reports = {FAILED_CAUSE, TRIAL_CAUSE}
    assert values_of(Notice, "cause") - of_reports == first_cells("Alerts")
    assert of_reports <= code_words(section("`Entry`"))
