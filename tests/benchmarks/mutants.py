"""Makes one small change at a time to the model and to `verify`, and sees whether a test notices.

    python tests/benchmarks/mutants.py [--survivors] [PART OF A FILE'S PATH ...]

The changes are those of mutmut's operators, and two more that switch a check off. mutmut's own runner starts pytest
for each mutant and skips decorated functions and constants. Here the tests are collected once, and each mutant is
applied in a forked process, which runs the tests that reach its lines until one fails. No source file is written to.
docs/judge.md has the method.
"""

import argparse
import ast
import gc
import importlib
import inspect
import json
import os
import re
import signal
import sys
import tempfile
import textwrap
import tomllib
import traceback
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache, partial
from itertools import zip_longest
from pathlib import Path

import libcst as cst
import pytest
from libcst.metadata import MetadataWrapper, PositionProvider
from mutmut.mutation.mutators import mutation_operators

ROOT = Path(__file__).resolve().parents[2]
EXPLANATIONS = Path(__file__).with_suffix(".toml")
LAST_RUN = ROOT / ".mutants.json"
CERTIFY = ("audit", "envelope", "evidence", "plans", "reading", "verifying")
SOURCES = (
    *sorted((ROOT / "reference_model").rglob("*.py")),
    *(ROOT / f"conformance/memconform/certify/{name}.py" for name in CERTIFY),
)
TESTS = (
    *(path for path in sorted((ROOT / "tests/model").glob("test_*.py")) if "model.histories" in path.read_text()),
    *sorted((ROOT / "tests/model").glob("test_declaration*.py")),
    ROOT / "tests/certification/test_verify_by_hand.py",
)
GOAL = 0.95
#: Not by the clock, so that a busy machine kills no mutant.
CPU_SECONDS_FOR_A_MUTANT = 10
CONTEXT_WORDS = 6
CONSTANT = re.compile(r"([A-Z_]+)(:| =)")


@dataclass
class Mutant:
    path: Path
    #: The function, method or constant, and its source with the change.
    owner: str
    source: str
    lines: range
    change: str

    @property
    def module(self):
        return importlib.import_module(".".join(self.path.relative_to(ROOT).with_suffix("").parts[1:]))

    @property
    def name(self):
        """Has no line number, so that it survives edits elsewhere."""
        file = Path(*self.path.relative_to(ROOT).parts[2:])
        return f"{file.as_posix()} {self.owner}: {self.change}"


# Making mutants


def changes(node):
    """Each other form of the node, with the reason if it is left out."""
    for kind, operator_name, operator in mutation_operators:
        for changed in operator(node) if isinstance(node, kind) else ():
            if operator_name in ("string.lower", "string.upper"):
                yield changed, "a string's case"
            elif operator_name == "string.wrap" and " " in node.value:
                yield changed, "wording"
            elif operator_name == "argument.removal" and len(changed.args) < len(node.args):
                yield changed, "a dropped argument"
            elif operator_name == "argument.removal" and getattr(node.func, "value", "") in ("isinstance", "len"):
                yield changed, "None given to isinstance or len"
            else:
                yield changed, None
    if isinstance(node, cst.Expr) and not isinstance(node.value, cst.BaseString):
        yield cst.Pass(), None


def walk(node):
    yield node
    for child in node.children:
        if not isinstance(child, cst.Annotation | cst.Decorator):
            yield from walk(child)


def parts(node):
    """The simple statements, conditions and so on, each with whether it is the condition of an `if`."""
    for child in node.children:
        if isinstance(child, cst.BaseSmallStatement | cst.BaseExpression):
            yield child, isinstance(node, cst.If)
        elif not isinstance(child, cst.Annotation | cst.Decorator):
            yield from parts(child)


def owners(body, prefix=""):
    """Each statement with its name, or with None if a change to it could not be applied to a loaded module."""
    for node in body:
        if isinstance(node, cst.ClassDef):
            yield from owners(node.body.body, f"{node.name.value}.")
        elif isinstance(node, cst.FunctionDef):
            yield prefix + node.name.value, node
        else:
            constant = CONSTANT.match(cst.Module([]).code_for_node(node.with_changes(leading_lines=())))
            yield constant[1] if constant and not prefix else None, node


def difference(before, after):
    """The words that differ, in their context: `a [< → <=] b`."""
    old, new = (re.findall(r"\s*(?:[\w.]+|[<>=!]+|\S)", text) for text in (before, after))
    head = len(os.path.commonprefix([old, new]))
    tail = len(os.path.commonprefix([old[head:][::-1], new[head:][::-1]]))
    was, now = (textwrap.shorten("".join(words[head : len(words) - tail]), 70, placeholder="…") for words in (old, new))
    left, right = "".join(old[:head][-CONTEXT_WORDS:]), "".join(old[len(old) - tail :][:CONTEXT_WORDS])
    return " ".join(f"{left} «{was} → {now}» {right}".split())


def mutants_of(path, left_out):
    lines = path.read_text().splitlines(keepends=True)
    wrapper = MetadataWrapper(cst.parse_module("".join(lines)))
    places, code = wrapper.resolve(PositionProvider), wrapper.module.code_for_node
    for owner, definition in owners(wrapper.module.body):
        whole, repeats = places[definition], Counter()
        for part, is_condition in parts(definition):
            start, end = places[part].start, places[part].end
            before = "".join(lines[whole.start.line - 1 : start.line - 1]) + lines[start.line - 1][: start.column]
            after = lines[end.line - 1][end.column :] + "".join(lines[end.line : whole.end.line])
            found = [(node, changed, reason) for node in walk(part) for changed, reason in changes(node)]
            if is_condition:
                found.append((part, cst.Name("False"), None))
            for node, changed, reason in found:
                if reason or not owner:
                    left_out[reason or "a type, a field's default or an import"] += 1
                    continue
                text = code(part.deep_replace(node, changed))
                change = difference(code(part), text)
                repeats[change] += 1
                change += f" #{repeats[change]}" if repeats[change] > 1 else ""
                yield Mutant(path, owner, before + text + after, range(start.line, end.line + 1), change)


# Applying one


def own_modules():
    return [module for name, module in sys.modules.items() if name.startswith(("memconform", "tests."))]


def replace_function(mutant, compiled):
    module, (kind, _, name) = mutant.module, mutant.owner.rpartition(".")
    made = {}
    exec(compiled, vars(module), made)
    new = vars(made["Holder"])[name] if kind else made[name]
    old = vars(getattr(module, kind) if kind else module)[name]
    old = inspect.unwrap(getattr(old, "fget", old))
    if old.__closure__ and not new.__closure__:  # Its call of `super()` was removed.
        setattr(getattr(module, kind), name, new)
        return
    old.__code__, old.__defaults__, old.__kwdefaults__ = new.__code__, new.__defaults__, new.__kwdefaults__


@cache
def constants():
    """Each constant's module, name and code, in the order in which they were made."""
    found = []
    # A module takes its place in `sys.modules` once it has been run.
    for module in own_modules():
        if Path(getattr(module, "__file__", None) or "") in SOURCES:
            for node in ast.parse(Path(module.__file__).read_text()).body:
                if name := CONSTANT.match(text := ast.unparse(node)):
                    found.append((module, name[1], compile(text, module.__file__, "exec")))
    return found


def remake_constants(mutant, compiled):
    """All of them, since one may be made from another, and wherever they were imported."""
    holders, changed = [vars(module) for module in own_modules()], (mutant.module, mutant.owner)
    for module, name, code in constants():
        old = vars(module)[name]
        exec(compiled if (module, name) == changed else code, vars(module))
        for names in holders:
            if names.get(name) is old:
                names[name] = vars(module)[name]


def run(test, following):
    test.ihook.pytest_runtest_setup(item=test)
    test.runtest()
    test.ihook.pytest_runtest_makereport(item=test, call=pytest.CallInfo.from_call(lambda: None, "call"))
    test.ihook.pytest_runtest_teardown(item=test, nextitem=following)


def forked(function):
    """What the function returns, as JSON, in a copy of this process. Raises `TimeoutError`."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            with os.fdopen(writer, "w") as pipe:
                json.dump(function(), pipe)
            os._exit(0)
        except BaseException:
            traceback.print_exc()
            os._exit(1)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        result = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGPROF:
        raise TimeoutError
    if status:
        pytest.exit("the tests cannot be run, or fail without any mutant", 2)
    return json.loads(result)


def trial(mutant, tests, at_import):
    """How the mutant is killed and by which test, or None twice."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS_FOR_A_MUTANT)
    warnings.simplefilter("ignore")
    compiled = compile(("class Holder:\n" if "." in mutant.owner else "") + mutant.source, str(mutant.path), "exec")
    if not mutant.owner.isupper():
        replace_function(mutant, compiled)
    test = None
    try:
        if at_import:
            remake_constants(mutant, compiled)
        for test, following in zip_longest(tests, tests[1:]):
            run(test, following)
    except (AssertionError, pytest.fail.Exception):
        return "an assertion", test and test.nodeid
    except Exception:
        return "an exception", test and test.nodeid
    return None, None


def coverage(tests):
    """Runs the tests on the code as it is. For each "file:line", the ids of the tests that reach it."""
    reached, files = defaultdict(set), set(map(str, SOURCES))
    caches = {each for module in own_modules() for each in vars(module).values() if is_cached(each)}

    def trace(frame, _event, _argument):
        if frame.f_code.co_filename not in files:
            return None
        reached[frame.f_code.co_filename, frame.f_lineno].add(test.nodeid)
        return trace

    sys.settrace(trace)
    for test, following in zip_longest(tests, tests[1:]):
        run(test, following)
        for each in caches:
            each.cache_clear()
    return {f"{file}:{line}": list(ids) for (file, line), ids in reached.items()}


def is_cached(function):
    return callable(function) and hasattr(function, "cache_clear") and hasattr(function, "__wrapped__")


class Trials:
    """A pytest plugin that takes over once the tests are collected."""

    def __init__(self, mutants):
        self.mutants, self.endings = mutants, {}

    def pytest_runtestloop(self, session):
        if session.testsfailed:
            pytest.exit("the tests cannot be collected", 2)
        tests = [test for test in session.items if not test.get_closest_marker("xfail")]
        constants()
        gc.freeze()
        reached, kills = forked(partial(coverage, tests)), defaultdict(Counter)
        for mutant in self.mutants:
            # A function's first line is reached on each call, which covers the defaults there.
            near = {test for line in mutant.lines for test in reached.get(f"{mutant.path}:{line}", ())}
            # What no test reaches may still have run on import.
            at_import = mutant.owner.isupper() or not near
            chosen = [test for test in tests if at_import or test.nodeid in near]
            # A test that has killed a mutant of this function, or else of this file, is the likeliest to again.
            here, around = kills[mutant.path, mutant.owner], kills[mutant.path]
            chosen.sort(key=lambda test: (-here[test.nodeid], -around[test.nodeid]))
            try:
                way, killer = forked(partial(trial, mutant, chosen, at_import))
            except TimeoutError:
                way, killer = "a timeout", None
            here[killer] += 1
            around[killer] += 1
            self.endings[mutant.name] = way
        return True


# Reporting


def report(endings, left_out, is_full):
    groups = tomllib.loads(EXPLANATIONS.read_text())
    explained = {name: title for title, group in groups.items() for name in group["mutants"].strip().splitlines()}
    survivors = [name for name, way in endings.items() if way is None]
    unexplained = [name for name in survivors if name not in explained]
    stale = [name for name in explained if name not in survivors and (is_full or name in endings)]
    for title, names in (("Survived, and not explained", unexplained), ("Explained, but no survivor", stale)):
        if names:
            print(f"{title}:", *names, "", sep="\n")
    killed = len(endings) - len(survivors)
    share = killed / len(endings)
    print(f"Killed {killed:,} of {len(endings):,} mutants: {share:.1%}.{'' if is_full else ' Not a full run.'}")
    for way, count in Counter(filter(None, endings.values())).most_common():
        print(f"  {count:5,} killed by {way}")
    for title, count in Counter(explained.get(name, "not explained") for name in survivors).most_common():
        print(f"  {count:5,} survived: {title}")
    for reason, count in left_out.most_common():
        print(f"  {count:5,} left out: {reason}")
    print(f"CPU time: {sum(os.times()[:4]):.0f} s")
    return 1 if unexplained or stale or is_full and share < GOAL else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("files", nargs="*", help="only the files whose path holds one of these")
    parser.add_argument("--survivors", action="store_true", help="skip the mutants that an earlier run killed")
    arguments, left_out = parser.parse_args(), Counter()
    paths = [path for path in SOURCES if any(part in str(path.relative_to(ROOT)) for part in arguments.files or [""])]
    mutants = [mutant for path in paths for mutant in mutants_of(path, left_out)]
    earlier = json.loads(LAST_RUN.read_text()) if LAST_RUN.exists() else {}
    if arguments.survivors:
        mutants = [mutant for mutant in mutants if not earlier.get(mutant.name)]
    if not mutants:
        parser.error("there are no such mutants")
    sys.path[:0] = [str(ROOT / folder) for folder in ("reference_model", "adapters", "conformance")]
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    trials = Trials(mutants)
    with tempfile.TemporaryDirectory() as folder:
        options = ["-qqs", "--noconftest", "--assert=plain", "-p", "no:cacheprovider", f"--basetemp={folder}"]
        if status := pytest.main([*options, *map(str, TESTS)], [trials]):
            return status
    LAST_RUN.write_text(json.dumps(earlier | trials.endings))
    return report(trials.endings, left_out, is_full=not (arguments.files or arguments.survivors))


if __name__ == "__main__":
    sys.exit(main())
