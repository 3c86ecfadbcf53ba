"""What a study runs: an agent with its own options, on the study's terms. Written as `ppo:network=lstm:seeds=2`."""

import hashlib
import pkgutil
import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, asdict, dataclass, field, fields, is_dataclass, replace
from difflib import get_close_matches
from functools import cache
from itertools import chain, count
from typing import Any, Self

from compoundrl.core.errors import InputError, require
from compoundrl.data.features import WARM_UP
from compoundrl.data.folds import folds_from, walk_forward
from compoundrl.data.prices import Prices
from compoundrl.data.reading.options import ReadOptions
from compoundrl.settings.fields import annotations, field_names, flag, is_plain, split_keywords, typed, unknown_option
from compoundrl.settings.study import Settings
from compoundrl.storage.encoding import strict
from compoundrl.strategies import AGENTS
from compoundrl.strategies.agent import Agent
from compoundrl.strategies.function import FunctionRule
from compoundrl.strategies.pool.agent import MixedPool, Pool
from compoundrl.strategies.pool.members import ANY, MEMBERS, READ_COLUMNS, Entry
from compoundrl.strategies.signals.agent import WithSignals
from compoundrl.studies.user_code import NAMED_CODE, Code, OwnAgent, fingerprint, load_agent

AGENT_PREFIX = "agent_"
"""Stands before an agent's option where a study has one of the same name, such as a rule's `short` window."""
USER = "user:"
"""Stands before the name of a user's code in a study's options, from which nothing is ever loaded."""
MOST_MEMBERS = 64
"""With many more, each first stake would be under the minimum that is traded."""


@dataclass(frozen=True)
class Strategy:
    """Everything that decides a study's result, apart from the prices."""

    settings: Settings
    given: Any
    """The agent, built in or the user's, with its options set."""
    code: Code | None = None
    """Of a user's agent, or of the user's members."""
    members: Mapping[str, "Strategy"] = field(default_factory=dict)
    """Of a pool: those that are not built into it, by name."""

    @classmethod
    def of(cls, options: Mapping[str, Any], defaults: Mapping[str, Any] = {}) -> Self:
        """From keywords, of which `agent` is a name or FILE.py:NAME with any options after it, or the user's object.

        An option that does not apply to the agent is refused. `defaults` lie beneath, and count where they apply.
        """
        defaults = without_code(defaults)
        # A network that is named without an agent trades what it learned, and does not wait for a stake.
        default = Settings.agent if {**defaults, **options}.get("network", "auto") == "auto" else "exact"
        given = options.get("agent", defaults.get("agent", default))
        source, spelled = parsed(given) if isinstance(given, str) else (given, {})
        return cls.resolved(source).with_options(options, defaults, spelled)

    @classmethod
    def resolved(cls, source: Any) -> Self:
        """With default options: a built-in agent's name, FILE.py:NAME, or the user's function or object."""
        in_file = NAMED_CODE.fullmatch(source) if isinstance(source, str) else None
        if isinstance(source, str) and not in_file:
            return cls(Settings(agent=source), agent_named(source))
        agent = load_agent(in_file[1], in_file[2]) if in_file else source
        code = Code(fingerprint(agent), source if in_file else None)
        if callable(agent) and not (hasattr(agent, "decide") or isinstance(agent, type)):
            agent = FunctionRule.of(agent)
        return cls(Settings(agent=f"{USER}{OwnAgent(agent).name}"), agent, code)

    def with_options(
        self, options: Mapping[str, Any], defaults: Mapping[str, Any] = {}, spelled: Mapping[str, str] = {}
    ) -> Self:
        """The same agent on the terms of `of`. Options `spelled` after its name are its own before a study's."""
        agent, name = self.given, self.settings.agent
        own, ignored = own_options(agent), getattr(agent, "ignores", ())
        applying = {key for key in field_names(Settings) if key not in ignored} | own.keys()
        chosen = {key: value for key, value in defaults.items() if key in applying}
        chosen |= {keyword_for(key, own, value): value for key, value in options.items()}
        chosen |= {keyword_for(key, own): value for key, value in spelled.items()}
        terms, rest = split_keywords(chosen | {"agent": name}, Settings)
        settings = Settings(**terms)
        for key in [*rest, *(key for key in ignored if getattr(settings, key) != getattr(Settings, key))]:
            if key not in own:
                raise _not_applying(key, name, list(own))
        return replace(self, settings=settings).varied({own[key]: value for key, value in rest.items()})

    def varied(self, changes: Mapping[str, Any]) -> Self:
        """The same with some of the agent's own options changed, by the names that the agent has for them."""
        agent = self.given
        if isinstance(agent, FunctionRule):
            return replace(self, given=agent.with_options(changes))
        if isinstance(agent, Pool) and "members" in changes:
            others = {name: value for name, value in changes.items() if name != "members"}
            return self.varied(others).with_members(changes["members"])
        values = {name: typed(name, value, annotations(type(agent))[name]) for name, value in changes.items()}
        return replace(self, given=replace(agent, **values)) if values else self

    def with_members(self, given: Any, again: Mapping[str, "Strategy"] = {}) -> Self:
        """The pool with the members `given`. Those that a saved study lists as the user's are looked up in `again`."""
        listed = _listed(given)
        require(len(listed) <= MOST_MEMBERS, f"--members names {len(listed)}. Give at most {MOST_MEMBERS}.")
        built_in = [one for one in listed if isinstance(one, str) and one in MEMBERS]
        found = [_member(one, again) for one in listed if not (isinstance(one, str) and one in MEMBERS)]
        members = dict(zip(_distinct([name for name, _ in found], built_in), (one for _, one in found), strict=True))
        specs = (*built_in, *(USER + name if one.code else name for name, one in members.items()))
        return replace(self, given=replace(self.given, members=specs), code=_code_of(members), members=members)

    def seeing(self, features: tuple[str, ...]) -> Self:
        """With the `features` of a feature file, unless it names its own or takes none."""
        if not features or self.settings.features or "features" in getattr(self.given, "ignores", ()):
            return self
        signals = tuple(name for name in features if name.casefold() != (self.settings.universe or "").casefold())
        return replace(self, settings=replace(self.settings, features=signals))

    @property
    def is_built_in(self) -> bool:
        """Whether the agent is one of this package's, whose code its name and our version settle."""
        return self.settings.agent in AGENTS and not self.code

    @property
    def learns(self) -> bool:
        """Whether anything is fitted on the past. A drawdown limit is, whatever the agent."""
        return getattr(self.given, "learns", True) or self.settings.drawdown_limit is not None

    def folds(self, prices: Prices) -> list[range]:
        """The bars that it is judged on."""
        return folds_from(prices.time, self.settings.folds, self.first_bar(prices, self.earliest(prices)))

    def earliest(self, prices: Prices) -> int:
        """The first bar that is judged, unless the agent takes longer to warm up."""
        whole = self.settings.whole_file
        require(
            not (whole and self.learns),
            f"--whole-file leaves no past to fit {self.settings.agent} or a drawdown limit on. Leave it out.",
        )
        first = None if self.learns or whole is False else WARM_UP
        return walk_forward(prices.time, self.settings.folds, first)[0].start

    def first_bar(self, prices: Prices, least: int) -> int:
        """The first bar from `least` on at which the agent can decide. One that never can is judged in cash."""
        first = self.given.first_bar(prices, self.settings, least) if hasattr(self.given, "first_bar") else least
        return first if least <= first < len(prices) - 2 else least

    @property
    def agent(self) -> Agent:
        """The agent as a study calls it."""
        settings, agent = self.settings, self.given
        if not isinstance(agent, Pool):
            require(not settings.forecast, f"--forecast is for the default agent, and not {settings.agent}. Give one.")
            return agent if self.is_built_in else OwnAgent(agent)
        # A member that was named and learns from columns meets them in its own way.
        reads = {*agent.members} & {*READ_COLUMNS} or any(one.learns for one in self.members.values())
        has_signals = settings.forecast or (not reads and {*settings.columns} - {settings.universe})
        if self.members:
            others = {name: Entry(one.agent, 1, ANY, _described(one)) for name, one in self.members.items()}
            agent = MixedPool(**vars(agent), others=others)
        return WithSignals(agent) if has_signals else agent  # type: ignore[return-value]

    @property
    def options(self) -> dict[str, Any]:
        """Every option of the study and of its agent, as keywords."""
        return asdict(self.settings) | self.own_options

    @property
    def own_options(self) -> dict[str, Any]:
        """The agent's, as keywords."""
        return {_keyword(name): value for name, value in _own_values(self.given).items()}


def agent_named(name: str) -> Any:
    """The built-in agent called `name`, with its default options."""
    require(name in AGENTS, f"There is no agent called {name!r}. Choose from: {', '.join(AGENTS)}, or FILE.py:NAME.")
    return pkgutil.resolve_name(f"compoundrl.{AGENTS[name]}")()


def own_options(agent: Any) -> dict[str, str]:
    """The names of the agent's fields that are options, by their keywords."""
    return {_keyword(name): name for name in _own_values(agent)}


def without_code(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options from a file, which never load code: only a command's own words do."""
    found = dict(options)
    if NAMED_CODE.search(str(options.get("agent", ""))):
        found["agent"] = USER + str(options["agent"]).removeprefix(USER)
    if NAMED_CODE.search(":".join(members := typed("members", options.get("members"), tuple[str, ...]))):
        found["members"] = [USER + one.removeprefix(USER) if NAMED_CODE.search(one) else one for one in members]
    return found


def members_again(stored: Mapping[str, Mapping[str, Any]], given: Any) -> dict[str, Strategy]:
    """The user's members of a saved pool from the code that is `given`, with the options that were `stored`."""
    sources = [parsed(one) if isinstance(one, str) else (one, {}) for one in _listed(given)]
    offered = [
        (Strategy.resolved(source), spelled)
        for source, spelled in sources
        if not isinstance(source, str) or NAMED_CODE.match(source)
    ]
    found = {}
    for name, options in stored.items():
        stem = USER + re.split("[: ]", name)[0]
        if places := [place for place, (one, _) in enumerate(offered) if one.settings.agent == stem]:
            # Several of one name are taken in turn, and the last serves all that are left.
            strategy, spelled = offered.pop(places[0]) if len(places) > 1 else offered[places[0]]
            found[name] = strategy.with_options({}, options, spelled)
    return found


def keyword_for(option: str, own: Iterable[str], value: Any = MISSING) -> str:
    """The agent's keyword for an `option` that a study has too, unless the study could take this `value`."""
    if AGENT_PREFIX + option not in own or (value is not MISSING and _suits(option, value)):
        return option
    return AGENT_PREFIX + option


def parsed(spec: str) -> tuple[str, dict[str, str]]:
    """An agent's name, and the options that follow it as text. A bare option is a switch, and `+` joins a list."""
    if spec.startswith(USER):
        raise InputError(
            f"The code of the agent {spec} is not saved, and is loaded only where you name it. "
            "Give --agent FILE.py:NAME, or in Python agent=, as in load(folder, agent=...)."
        )
    in_file = NAMED_CODE.match(spec := spec.strip())
    name = in_file[0] if in_file else spec.partition(":")[0]
    name, parts = name.strip(), re.split(r"(?<!\.py):", spec.removeprefix(name))[1:]
    options = {}
    for part in parts:
        option, has_value, text = (word.strip() for word in part.partition("="))
        require(option != "agent", "The agent's name comes first, as in ppo:seeds=2.")
        options[option.removeprefix("--").replace("-", "_")] = re.sub(r"(?<!\de)\+", ",", text) if has_value else "true"
    return name, options


def _listed(members: Any) -> list[Any]:
    """Each member that text, a function, an object or a list of those names. The same text twice is one member."""
    is_several = isinstance(members, Iterable) and not (isinstance(members, str) or hasattr(members, "decide"))
    require(not isinstance(members, Mapping), "--members is a mapping. Give a list of names, functions and agents.")
    found: list[Any] = []
    for one in members if is_several else [] if members is None else [members]:
        if isinstance(one, str):
            found += [part for part in dict.fromkeys(typed("members", one, tuple[str, ...])) if part not in found]
        else:
            found.append(one)
    return found


def _member(given: Any, again: Mapping[str, Strategy]) -> tuple[str, Strategy]:
    """A member that is not built into the pool, and its name with any options as they were typed."""
    if isinstance(given, str) and given.startswith(USER):
        require(
            (name := given.removeprefix(USER)) in again,
            f"The code of the member {name} is not saved, and is loaded only where you name it. "
            "Give --members FILE.py:NAME, or in Python members=, as in load(folder, members=[...]).",
        )
        return name, again[name]
    source, spelled = parsed(given) if isinstance(given, str) else (given, {})
    require(
        not isinstance(source, str) or source in AGENTS or NAMED_CODE.match(source),
        f"--members names {given}. Give some of {', '.join(MEMBERS)}, which take no options; or an agent: "
        f"{', '.join(name for name in AGENTS if name not in MEMBERS)}, or FILE.py:NAME.",
    )
    plain = Strategy.resolved(source)
    member = plain.with_options({}, spelled=spelled)
    require(
        member.settings == plain.settings,
        f"--members gives {given} an option of the study's, which all members share. Give it once, as a flag.",
    )
    require(not (member.members and member.code), f"--members names {given}. Name your code as a member of its own.")
    typed_options = given.removeprefix(source) if isinstance(given, str) else ""
    return member.settings.agent.removeprefix(USER) + typed_options, member


def _distinct(names: list[str], taken: list[str]) -> list[str]:
    """`names`, where a user's code goes without its options if that is enough, and a repeat gets a number."""
    stems, found = [name.partition(":")[0] for name in names], list(taken)
    for name, stem in zip(names, stems, strict=True):
        short = stem if stems.count(stem) == 1 and stem not in AGENTS else name
        numbered = (f"{short} {number}" for number in count(2))
        found.append(next(one for one in chain([short], numbered) if one not in found))
    return found[len(taken) :]


def _code_of(members: Mapping[str, Strategy]) -> Code | None:
    """One record for all of the user's members."""
    options = {name: strict(one.own_options) for name, one in members.items() if one.code}
    if not (codes := [one.code for one in members.values() if one.code]):
        return None
    digest = hashlib.sha256(repr(([code.sha256 for code in codes], options)).encode()).hexdigest()
    sources = [code.source or "" for code in codes]
    return Code(digest, ",".join(dict.fromkeys(sources)) if all(sources) else None, options)


def _described(member: Strategy) -> str:
    kind = "agent" if getattr(member.given, "learns", True) else "rule"
    return f"is your {kind}" if member.code else f"is the built-in {kind}"


def _own_values(agent: Any) -> Mapping[str, Any]:
    if isinstance(agent, FunctionRule):
        return agent.keywords
    return {name: getattr(agent, name) for name in _plain_fields(type(agent))}  # type: ignore[arg-type]


@cache
def _plain_fields(kind: type) -> list[str]:
    names = [one.name for one in fields(kind) if one.init] if is_dataclass(kind) else []
    return [name for name in names if is_plain(annotations(kind)[name])]


@cache
def _keyword(name: str) -> str:
    return AGENT_PREFIX + name if name in field_names(Settings, ReadOptions) else name


def _suits(option: str, value: Any) -> bool:
    """Whether a study could take `value`. Where it cannot, as in short=20, the agent is meant."""
    try:
        typed(option, value, annotations(Settings)[option])
    except (InputError, KeyError):
        return False
    return True


def _not_applying(option: str, agent: str, own: list[str]) -> InputError:
    known = [*own, *field_names(Settings, ReadOptions)]
    offer = f"Its own options are {', '.join(map(flag, own))}." if own else "It has no options of its own."
    if option in known or any(option in own_options(agent_named(name)) for name in AGENTS):
        return InputError(f"{flag(option)} does not apply to the agent {agent}. Leave it out. {offer}")
    if get_close_matches(option, known):
        return InputError(f"{unknown_option(option, known)} {offer}") if own else unknown_option(option, known)
    return InputError(f"There is no option {option!r} for the agent {agent}. {offer} --help lists a study's.")
