"""All that gpumon knows about errors: the shipped signature files and the user's own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from string import Template
from typing import NamedTuple

from gpumon import userfiles
from gpumon.errors import InputError
from gpumon.logs import cuda_errors
from gpumon.logs.anchors import Anchors
from gpumon.logs.patterns import compiled, group_name
from gpumon.logs.signature import Kind, Lead, Matcher, Signature, Stack, Text

USER_STACK = "user"
_HERE = Path(__file__).parent
# An environment called jax or torch is no mark of what the job imports.
_IN_ENVIRONMENTS_PATH = rb"[^\s\"':]{0,200}?[/\\](?:(?:site|dist)-packages|(?:bin|lib)/python)"


class UserFile(Stack, frozen=True, kw_only=True):
    silence: tuple[str, ...] = ()  # ids of shipped signatures, such as "pytorch.out-of-memory"
    ignore: tuple[Text, ...] = ()  # a line that holds one of these is never an error


class Rule(NamedTuple):
    """What an anchor stands for: a signature or a lead of this stack, or else a mark of it."""

    stack: str
    entry: Signature | Lead | None


class Catalog:
    def __init__(self, kinds: dict[str, Kind], stacks: dict[str, Stack], silenced: frozenset[str]) -> None:
        self.kinds = kinds
        self.stacks = stacks
        self.silenced = silenced
        self._rules: dict[bytes, list[Rule]] = defaultdict(list)
        alarming: list[str] = []
        everyday: list[str] = []
        for name, stack in stacks.items():
            for signature in stack.signature:
                quiet = signature.common or signature.kind == "noise"
                self._add(signature.anchors, Rule(name, signature), everyday if quiet else alarming)
            for lead in stack.lead:
                self._add(lead.anchors, Rule(name, lead), everyday)
            self._add(stack.marks, Rule(name, None), everyday)
        self.alarms = Anchors(alarming)  # looked for in every byte of a log
        self._details = Anchors({text.lower() for text in everyday} - {text.lower() for text in alarming})

    def _add(self, texts: tuple[str, ...], rule: Rule, group: list[str]) -> None:
        group.extend(texts)
        for text in texts:
            self._rules[text.encode().lower()].append(rule)

    def find(self, data: bytes) -> Iterator[tuple[int, int, list[Rule]]]:
        """The start, end and rules of every anchor in `data`, alarming or not."""
        for anchors in (self.alarms, self._details):
            for end, index in anchors.find(data):
                text = anchors.texts[index]
                rules = self._rules[text]
                if compiled(_IN_ENVIRONMENTS_PATH).match(data, end - 1):
                    rules = [rule for rule in rules if rule.entry]
                yield end - len(text), end, rules


def load_catalog() -> Catalog:
    path = userfiles.config_dir() / "signatures.toml"
    if not path.exists():
        return _shipped_catalog()
    kinds, stacks = _shipped()
    own = userfiles.read_toml(path, UserFile)
    for mistake in _mistakes(own, kinds, stacks):
        raise InputError(f"{path}: {mistake}")
    ignored = (Signature(id="ignore", kind="noise", text=own.ignore),) if own.ignore else ()
    user = Stack(marks=own.marks, signature=ignored + own.signature, lead=own.lead, step=own.step)
    return Catalog(kinds, {USER_STACK: user} | stacks, frozenset(own.silence))


@cache
def _shipped_catalog() -> Catalog:
    return Catalog(*_shipped(), frozenset())


@cache
def _shipped() -> tuple[dict[str, Kind], dict[str, Stack]]:
    stacks = {path.stem: userfiles.read_toml(path, Stack) for path in sorted((_HERE / "signatures").glob("*.toml"))}
    cuda = stacks["cuda"]
    stacks["cuda"] = Stack(signature=(*cuda.signature, *cuda_errors.signatures()), lead=cuda.lead, step=cuda.step)
    return userfiles.read_toml(_HERE / "kinds.toml", dict[str, Kind]), stacks


def _mistakes(own: UserFile, kinds: dict[str, Kind], stacks: dict[str, Stack]) -> Iterator[str]:
    ids = [f"{name}.{signature.id}" for name, stack in stacks.items() for signature in stack.signature]
    for name in own.silence:
        if name not in ids:
            yield f"silence: no signature is called {name!r}{_suggestion(name, ids)}"
    for label, mistake in stack_mistakes(own, kinds):
        yield f"{label}: {mistake}"


def stack_mistakes(stack: Stack, kinds: dict[str, Kind]) -> Iterator[tuple[str, str]]:
    """Each entry that cannot work, and why."""
    for signature in stack.signature:
        label = f"signature {signature.id!r}"
        if signature.kind not in kinds:
            yield label, f"no kind is called {signature.kind!r}{_kinds_meant(signature.kind, kinds)}"
        if signature.echo_of and all(other.id != signature.echo_of for other in stack.signature):
            yield label, f"echo_of: no signature of this file is called {signature.echo_of!r}"
        yield from ((label, mistake) for mistake in _matcher_mistakes(signature, signature.summary))
    for number, lead in enumerate(stack.lead, 1):
        yield from ((f"lead {number}", mistake) for mistake in _matcher_mistakes(lead, lead.says))
        yield from ((f"lead {number}", f"no kind is called {name!r}") for name in lead.when if name not in kinds)
    known = [*kinds, *(signature.id for signature in stack.signature)]
    for number, step in enumerate(stack.step, 1):
        for name in step.when:
            if name not in known:
                yield f"step {number}", f"{name!r} is no kind, nor a signature of this file{_suggestion(name, known)}"


def _matcher_mistakes(matcher: Matcher, sentence: str | None) -> Iterator[str]:
    if not all(text.isprintable() for text in matcher.anchors):
        yield "text must be part of one line, with no control or invisible characters"
    for key, pattern in (("pattern", matcher.pattern), ("unless", matcher.unless)):
        try:
            re.compile(pattern or "")
        except (re.error, OverflowError) as error:
            yield f"{key} is not a regular expression: {error}"
            return
    groups = [group_name(name) for name in re.compile(matcher.pattern or "").groupindex]
    for name in Template(sentence or "").get_identifiers():
        if name not in groups:
            yield f"${name} is no group of the pattern (write $$ for a dollar sign){_suggestion(name, groups)}"


def _kinds_meant(name: str, kinds: dict[str, Kind]) -> str:
    of_cause = [each for each, kind in kinds.items() if kind.cause == name]
    return f"; those that give this cause are {', '.join(of_cause)}" if of_cause else _suggestion(name, list(kinds))


def _suggestion(name: str, known: list[str]) -> str:
    import difflib  # only a mistake needs it, and start-up time counts

    close = difflib.get_close_matches(name, known, 1)
    return f"; did you mean {close[0]!r}?" if close else ""
