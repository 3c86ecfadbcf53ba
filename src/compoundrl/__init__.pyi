# Written by `make stub` from the options' dataclasses and the functions' signatures. Do not edit.

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from pathlib import Path
from types import ModuleType
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, Unpack, overload

from jaxtyping import Array
from numpy.typing import ArrayLike

from compoundrl import gym as gym
from compoundrl import markets as markets
from compoundrl.api.backtest import BacktestResult as BacktestResult
from compoundrl.api.compare import Comparison as Comparison
from compoundrl.api.follow import Followed as Followed
from compoundrl.api.kelly import Kelly as Kelly
from compoundrl.api.reproduction import reproduce as reproduce
from compoundrl.api.reproduction import reproduce_blog as reproduce_blog
from compoundrl.api.result import Result as Result
from compoundrl.api.result import load as load
from compoundrl.api.signal import Signal as Signal
from compoundrl.books.history import History as History
from compoundrl.books.history import Observations as Observations
from compoundrl.core.errors import InputError as InputError
from compoundrl.core.metrics import Metrics as Metrics
from compoundrl.core.objective import Objective
from compoundrl.data.prices import Prices as Prices
from compoundrl.devices import Device
from compoundrl.learning.evaluate import compare_runs as compare_runs
from compoundrl.learning.evaluate import evaluate as evaluate
from compoundrl.learning.policy import MakeNetwork
from compoundrl.learning.run import Run as Run
from compoundrl.markets.mdp import ReturnMDP as ReturnMDP
from compoundrl.nn.training import Optimiser
from compoundrl.rl.tabular.learning import q_learning as q_learning
from compoundrl.rl.tabular.planning import solve as solve
from compoundrl.rl.tabular.planning import state_values as state_values
from compoundrl.settings.study import Settings as Settings
from compoundrl.strategies.agent import Agent as Agent
from compoundrl.strategies.agent import Breakdown as Breakdown
from compoundrl.strategies.agent import Fit as Fit
from compoundrl.strategies.agent import State as State
from compoundrl.studies.candidates import Candidates

__version__: str

class _Frame(Protocol):
    def to_csv(self, *args: Any, **kwargs: Any) -> Any: ...

class _Decides(Protocol):
    def decide(self, *args: Any, **kwargs: Any) -> Any: ...

_Table: TypeAlias = Path | _Frame
_Code: TypeAlias = _Decides | Callable[..., Any] | ModuleType

class _Reading(TypedDict, total=False):
    symbols: Iterable[str]
    start: date | int | str | None
    end: date | int | str | None
    bar: str | None
    feature_file: Path | Iterable[Path] | Iterable[str]
    funding: _Table | str | None
    currency: str | None
    fx: _Table | str | None
    splits: Sequence[str] | Mapping[str, str] | str
    trust: Iterable[str]
    columns: Iterable[str]
    date_order: Literal["dmy", "mdy", "ymd"] | None
    decimal: Literal["point", "comma"] | None
    time_unit: Literal["s", "ms", "us", "ns", "excel", "row"] | None
    timezone: Iterable[str]
    stamps: Iterable[str]
    dates: bool
    returns: Literal["fraction", "percent", "gross", "log", "log-percent", "no"] | None
    parts: Literal["join", "separate"] | None
    wide: bool | None
    ticks: bool | None
    separator: Literal[",", ";", "|", "tab", "space"] | None
    encoding: str | None
    skip_rows: int
    sheet: str | None

class _Costs(TypedDict, total=False):
    fee_bps: float | None
    asset_fee_bps: Mapping[str, float] | None
    equity: float | None
    lot: float | None
    commission: float
    per_share_fee: float
    min_commission: float
    max_commission: float | None
    impact: float | None
    instruments: _Table | str | None
    fill: Literal["next", "same-close"]
    cash_rate: _Table | float | str | None
    borrow_rate: float | None
    short_fee: float | None
    short_rebate: float | Literal["cash"] | None
    bars_per_year: float | None

class _Terms(_Costs, _Reading, total=False):
    agent: str
    objective: Literal["compound", "simple"]
    bet_fraction: float
    short: bool
    max_leverage: float
    max_weight: float | None
    max_net: float | None
    max_group: float | None
    max_group_net: float | None
    max_turnover: float | None
    clip_weights: bool
    universe: str | None
    kelly_fraction: float
    drawdown_limit: float | None
    drawdown_probability: float
    rebalance: str | None
    target_volatility: float | None
    features: Iterable[str]
    forecast: str | None
    folds: int
    whole_file: bool | None
    benchmark: Iterable[str]
    seeds: int
    seed: int
    device: Literal["auto", "cpu", "gpu"]

class _Study(_Terms, total=False):
    widths: Iterable[int] | int | str
    activation: Literal["elu", "relu", "tanh"]
    learning_rate: float | None
    members: Iterable[str | _Code] | Iterable[str]
    network: Literal["auto", "linear", "mlp", "lstm"]
    reward: Literal["market-value", "value-change", "simple", "compound", "differential-sharpe"] | None
    levels: int | None
    updates: int | None
    window: int
    batch: int
    sparsity: float
    weight_decay: float
    validation_share: float
    entropy_bonus: float
    discount: float
    rollouts: int
    passes: int
    minibatches: int
    clip: float
    gae_lambda: float
    target_rate: float
    weights: float | Iterable[float] | Iterable[str]
    months: float
    volatility_months: float
    skip: float
    top: float

class _Compare(_Terms, total=False):
    widths: Sequence[Iterable[int] | int | str] | Iterable[int] | int | str
    activation: Sequence[Literal["elu", "relu", "tanh"]] | Literal["elu", "relu", "tanh"]
    learning_rate: Sequence[float] | float | None
    members: Sequence[Iterable[str | _Code] | Iterable[str]] | Iterable[str | _Code] | Iterable[str]
    network: Sequence[Literal["auto", "linear", "mlp", "lstm"]] | Literal["auto", "linear", "mlp", "lstm"]
    reward: (
        Sequence[Literal["market-value", "value-change", "simple", "compound", "differential-sharpe"]]
        | Literal["market-value", "value-change", "simple", "compound", "differential-sharpe"]
        | None
    )
    levels: Sequence[int] | int | None
    updates: Sequence[int] | int | None
    window: Sequence[int] | int
    batch: Sequence[int] | int
    sparsity: Sequence[float] | float
    weight_decay: Sequence[float] | float
    validation_share: Sequence[float] | float
    entropy_bonus: Sequence[float] | float
    discount: Sequence[float] | float
    rollouts: Sequence[int] | int
    passes: Sequence[int] | int
    minibatches: Sequence[int] | int
    clip: Sequence[float] | float
    gae_lambda: Sequence[float] | float
    target_rate: Sequence[float] | float
    weights: Sequence[float | Iterable[float] | Iterable[str]] | float | Iterable[float] | Iterable[str]
    months: Sequence[float] | float
    volatility_months: Sequence[float] | float
    skip: Sequence[float] | float
    top: Sequence[float] | float

class _Backtest(_Costs, _Reading, total=False):
    benchmark: Iterable[str]
    folds: int

class _Kelly(_Reading, total=False):
    short: bool
    max_leverage: float
    max_weight: float | None
    kelly_fraction: float
    drawdown_limit: float | None
    drawdown_probability: float
    cash_rate: _Table | float | None
    borrow_rate: float | None
    short_fee: float | None
    bars_per_year: float | None
    seed: int

class _Learn(TypedDict, total=False):
    widths: Iterable[int] | int | str
    activation: Literal["elu", "relu", "tanh"]
    learning_rate: float
    discount: float
    environments: int
    rollout_steps: int
    entropy_bonus: float | None
    passes: int
    minibatches: int
    gae_lambda: float | None
    clip: float
    gradient_steps: int
    batch: int
    replay: int
    epsilon: float | Any
    target_rate: float
    rule: Any
    learn_fraction: bool
    temperature: float | None
    step_size: float | None
    step_decay: float
    initial: Any | str | None
    snapshots: int | Any
    validate: bool

@overload
def study(
    prices: Any,
    *,
    out: str | Path | None = ...,
    config: str | Path | None = ...,
    workers: int | None = ...,
    cluster: str | None = ...,
    progress: Callable[[float], None] | None = ...,
    **options: Unpack[_Study],
) -> Result:
    """Train on each fold's past, trade the later half of `prices` out of sample, and judge the result.

    Args:
        prices: Anything that `read_prices` takes.
        out: A folder to save the study in.
        config: A TOML file of options, or a saved study's folder, to run it again. Keywords win over it.
        workers: Threads to fit on. Default: one a core.
        cluster: The address of a Dask scheduler to fit on.
        progress: Hears the share of the training that is done.
        **options: The command's options, such as `fee_bps`, and the agent's own. `agent` may also be the user's
            function from prices to weights, or object with `fit` and `decide`: see `Agent`.
    """

@overload
def study(
    prices: Any,
    *,
    out: str | Path | None = ...,
    config: str | Path | None = ...,
    workers: int | None = ...,
    cluster: str | None = ...,
    progress: Callable[[float], None] | None = ...,
    agent: _Code,
    fee_bps: float | None = ...,
    asset_fee_bps: Mapping[str, float] | None = ...,
    equity: float | None = ...,
    lot: float | None = ...,
    commission: float = ...,
    per_share_fee: float = ...,
    min_commission: float = ...,
    max_commission: float | None = ...,
    impact: float | None = ...,
    instruments: _Table | str | None = ...,
    fill: Literal["next", "same-close"] = ...,
    cash_rate: _Table | float | str | None = ...,
    borrow_rate: float | None = ...,
    short_fee: float | None = ...,
    short_rebate: float | Literal["cash"] | None = ...,
    bars_per_year: float | None = ...,
    objective: Literal["compound", "simple"] = ...,
    bet_fraction: float = ...,
    short: bool | float = ...,
    max_leverage: float = ...,
    max_weight: float | None = ...,
    max_net: float | None = ...,
    max_group: float | None = ...,
    max_group_net: float | None = ...,
    max_turnover: float | None = ...,
    clip_weights: bool = ...,
    universe: str | None = ...,
    kelly_fraction: float = ...,
    drawdown_limit: float | None = ...,
    drawdown_probability: float = ...,
    rebalance: str | None = ...,
    target_volatility: float | None = ...,
    features: Iterable[str] = ...,
    forecast: str | None = ...,
    folds: int = ...,
    whole_file: bool | None = ...,
    benchmark: Iterable[str] = ...,
    seeds: int = ...,
    seed: int = ...,
    device: Literal["auto", "cpu", "gpu"] = ...,
    symbols: Iterable[str] = ...,
    start: date | int | str | None = ...,
    end: date | int | str | None = ...,
    bar: str | None = ...,
    feature_file: Path | Iterable[Path] | Iterable[str] = ...,
    funding: _Table | str | None = ...,
    currency: str | None = ...,
    fx: _Table | str | None = ...,
    splits: Sequence[str] | Mapping[str, str] | str = ...,
    trust: Iterable[str] = ...,
    columns: Iterable[str] = ...,
    date_order: Literal["dmy", "mdy", "ymd"] | None = ...,
    decimal: Literal["point", "comma"] | None = ...,
    time_unit: Literal["s", "ms", "us", "ns", "excel", "row"] | None = ...,
    timezone: Iterable[str] = ...,
    stamps: Iterable[str] = ...,
    dates: bool = ...,
    returns: Literal["fraction", "percent", "gross", "log", "log-percent", "no"] | None = ...,
    parts: Literal["join", "separate"] | None = ...,
    wide: bool | None = ...,
    ticks: bool | None = ...,
    separator: Literal[",", ";", "|", "tab", "space"] | None = ...,
    encoding: str | None = ...,
    skip_rows: int = ...,
    sheet: str | None = ...,
    **own: Any,
) -> Result:
    """Train on each fold's past, trade the later half of `prices` out of sample, and judge the result.

    Args:
        prices: Anything that `read_prices` takes.
        out: A folder to save the study in.
        config: A TOML file of options, or a saved study's folder, to run it again. Keywords win over it.
        workers: Threads to fit on. Default: one a core.
        cluster: The address of a Dask scheduler to fit on.
        progress: Hears the share of the training that is done.
        **options: The command's options, such as `fee_bps`, and the agent's own. `agent` may also be the user's
            function from prices to weights, or object with `fit` and `decide`: see `Agent`.
    """

@overload
def compare(
    prices: Any,
    agents: Candidates | None = ...,
    *,
    each: bool = ...,
    out: str | Path | None = ...,
    config: str | Path | None = ...,
    workers: int | None = ...,
    cluster: str | None = ...,
    progress: Callable[[float], None] | None = ...,
    **options: Unpack[_Compare],
) -> Comparison:
    """Try several candidates on the same bars, rank them, and correct for having picked the best.

    Args:
        prices: Anything that `read_prices` takes.
        agents: Such as `["trend", "sma:window=10..400..10", "positions.csv", my_rule]`, or text with commas. In a
            mapping by name, a candidate may also be an object with `fit` and `decide`, or a table of positions.
            Default: the textbook rules and the default agent; with `each`, the default agent.
        each: Study every symbol alone, and correct for their number too.
        out: A folder for the page, and for the walk-forward choice as a study.
        config: A TOML file of options, or a saved study's folder. Keywords win over it.
        workers: Cores to work on. Default: all.
        cluster: The address of a Dask scheduler to work on.
        progress: Hears the share of the work that is done.
        **options: A study's options, and agents' own, for all of the candidates that they apply to. A list or a
            range for an agent's own makes a grid.
    """

@overload
def compare(
    prices: Any,
    agents: _Code | Sequence[_Code] | Mapping[str, _Code],
    *,
    each: bool = ...,
    out: str | Path | None = ...,
    config: str | Path | None = ...,
    workers: int | None = ...,
    cluster: str | None = ...,
    progress: Callable[[float], None] | None = ...,
    fee_bps: float | None = ...,
    asset_fee_bps: Mapping[str, float] | None = ...,
    equity: float | None = ...,
    lot: float | None = ...,
    commission: float = ...,
    per_share_fee: float = ...,
    min_commission: float = ...,
    max_commission: float | None = ...,
    impact: float | None = ...,
    instruments: _Table | str | None = ...,
    fill: Literal["next", "same-close"] = ...,
    cash_rate: _Table | float | str | None = ...,
    borrow_rate: float | None = ...,
    short_fee: float | None = ...,
    short_rebate: float | Literal["cash"] | None = ...,
    bars_per_year: float | None = ...,
    objective: Literal["compound", "simple"] = ...,
    bet_fraction: float = ...,
    short: bool | float = ...,
    max_leverage: float = ...,
    max_weight: float | None = ...,
    max_net: float | None = ...,
    max_group: float | None = ...,
    max_group_net: float | None = ...,
    max_turnover: float | None = ...,
    clip_weights: bool = ...,
    universe: str | None = ...,
    kelly_fraction: float = ...,
    drawdown_limit: float | None = ...,
    drawdown_probability: float = ...,
    rebalance: str | None = ...,
    target_volatility: float | None = ...,
    features: Iterable[str] = ...,
    forecast: str | None = ...,
    folds: int = ...,
    whole_file: bool | None = ...,
    benchmark: Iterable[str] = ...,
    seeds: int = ...,
    seed: int = ...,
    device: Literal["auto", "cpu", "gpu"] = ...,
    symbols: Iterable[str] = ...,
    start: date | int | str | None = ...,
    end: date | int | str | None = ...,
    bar: str | None = ...,
    feature_file: Path | Iterable[Path] | Iterable[str] = ...,
    funding: _Table | str | None = ...,
    currency: str | None = ...,
    fx: _Table | str | None = ...,
    splits: Sequence[str] | Mapping[str, str] | str = ...,
    trust: Iterable[str] = ...,
    columns: Iterable[str] = ...,
    date_order: Literal["dmy", "mdy", "ymd"] | None = ...,
    decimal: Literal["point", "comma"] | None = ...,
    time_unit: Literal["s", "ms", "us", "ns", "excel", "row"] | None = ...,
    timezone: Iterable[str] = ...,
    stamps: Iterable[str] = ...,
    dates: bool = ...,
    returns: Literal["fraction", "percent", "gross", "log", "log-percent", "no"] | None = ...,
    parts: Literal["join", "separate"] | None = ...,
    wide: bool | None = ...,
    ticks: bool | None = ...,
    separator: Literal[",", ";", "|", "tab", "space"] | None = ...,
    encoding: str | None = ...,
    skip_rows: int = ...,
    sheet: str | None = ...,
    **own: Any,
) -> Comparison:
    """Try several candidates on the same bars, rank them, and correct for having picked the best.

    Args:
        prices: Anything that `read_prices` takes.
        agents: Such as `["trend", "sma:window=10..400..10", "positions.csv", my_rule]`, or text with commas. In a
            mapping by name, a candidate may also be an object with `fit` and `decide`, or a table of positions.
            Default: the textbook rules and the default agent; with `each`, the default agent.
        each: Study every symbol alone, and correct for their number too.
        out: A folder for the page, and for the walk-forward choice as a study.
        config: A TOML file of options, or a saved study's folder. Keywords win over it.
        workers: Cores to work on. Default: all.
        cluster: The address of a Dask scheduler to work on.
        progress: Hears the share of the work that is done.
        **options: A study's options, and agents' own, for all of the candidates that they apply to. A list or a
            range for an agent's own makes a grid.
    """

def backtest(
    prices: Any,
    positions: Any,
    *,
    config: str | Path | None = ...,
    out: str | Path | None = ...,
    **options: Unpack[_Backtest],
) -> BacktestResult:
    """Execute `positions` on `prices` after costs, and judge them. The keywords mirror the command's options.

    `positions` is a positions file, a DataFrame like one, a Series by time, or an array with a row a bar.
    `config` is a saved study's folder or a TOML file, whose costs and reading apply. Keywords win over it.
    """

def learn(
    env: Any,
    agent: str | None = ...,
    *,
    objective: Objective | None = ...,
    steps: int | None = ...,
    seed: int = ...,
    seeds: int = ...,
    bet_fraction: float | None = ...,
    drawdown_limit: float | None = ...,
    drawdown_probability: float = ...,
    memory: bool | int | None = ...,
    start: Run | None = ...,
    network: MakeNetwork | None = ...,
    optimiser: Optimiser = ...,
    utility: Callable[[Array], Array] | None = ...,
    loss: Callable[..., Array] | None = ...,
    device: Device = ...,
    callback: Callable[[Run], bool | None] | None = ...,
    **options: Unpack[_Learn],
) -> Run:
    """Learn a policy that compounds. The rate of return R is `info["return"]`, or else the reward.

    Args:
        env: A Gymnasium environment, a vector of them, an id or a function that makes one; a `ReturnMDP`; or a pure
            JAX environment.
        agent: `ppo` by default, `reinforce`, `dqn`, `exact` for the gradient through a JAX environment, or `q`
            for a table with any `rule`.
        objective: `compound` learns from log(1 + f·R), `simple` from f·R. Default: the environment's, or `compound`.
        steps: The most steps of the environment that each seed takes. Default: 500,000 for a network.
        seed: The same seed gives the same run.
        seeds: How many policies to learn, each on its own.
        bet_fraction: The paper's f. Default: the environment's, or 1.
        drawdown_limit: Bet so that wealth seldom falls this fraction below its start.
        drawdown_probability: The chance that is allowed for breaking the drawdown limit.
        memory: Whether the policy remembers its episode. It then acts through `run.episode()`.
        start: A run to go on from, for `steps` more. Its learner, options and seeds are the defaults.
        network: From the numbers of inputs and outputs and a key, an Equinox module on one vector.
        optimiser: Any of Optax's.
        utility: In place of the logarithm, a JAX function of the factor 1 + f·R.
        loss: Each sample's, from the arguments of `nn.losses.policy_gradient`; for `dqn`, from its TD error.
        device: `auto`, `cpu` or `gpu`.
        callback: Is given the run so far at each point of its curves, and stops it by returning True.
        **options: The agent's own, such as `discount` and `widths`.
    """

def kelly(
    prices: Any = ...,
    *,
    outcomes: ArrayLike | None = ...,
    probabilities: ArrayLike | None = ...,
    **options: Unpack[_Kelly],
) -> Kelly:
    """The best constant bet on `prices`, or on `outcomes`. The keywords mirror the command's options."""

def read_prices(source: Any, *, features: Sequence[str] = ..., **options: Unpack[_Reading]) -> Prices:
    """The prices in `source`, oldest first. Whatever cannot be read for certain raises `InputError`.

    Args:
        source: A file, a folder, "-" for standard input, an open file, a pandas, Polars or Arrow table, or
            `Prices`; or several of those, as a list or as a dict by symbol, which are joined by time.
        features: The columns, of the source or of a feature file, that a study will use. They must hold numbers.
        **options: The fields of `ReadOptions`, such as `symbols`, `start`, `end`, `bar` and `date_order`.
    """

def follow(
    folder: str | Path,
    prices: Any = ...,
    *,
    fills: Any = ...,
    account: Any = ...,
    cash: float | None = ...,
    void: int | str | Iterable[int | str] | None = ...,
    undo: bool = ...,
    adopt: bool = ...,
    equity: float | None = ...,
    agent: Any = ...,
    members: Any = ...,
    accept_changes: bool = ...,
    account_id: str | None = ...,
    alias: Any = ...,
    progress: Callable[[float], None] | None = ...,
    **options: Unpack[_Reading],
) -> Followed:
    """Take the bars of `prices` that are new into the journal of the study in `folder`, and give the next orders.

    Args:
        folder: A saved study. The journal, its page and the orders are written there.
        prices: Anything that `read_prices` takes. Recent bars will do. Without any, the journal stays at its last bar.
        fills: The broker's fills, deposits and withdrawals, which then replace the simulated ones.
        account: The broker's holdings and cash, which become the account's.
        cash: The account's cash, where `account` does not give it.
        void: The ids of fills to take back.
        undo: Take back the last run that changed anything, and do nothing else.
        adopt: Go on under the study that is now in `folder`.
        equity: The money to start with, if the study names none.
        agent: The user's own again, as itself or as FILE.py:NAME.
        members: The user's own members of the pool again, in the same way.
        accept_changes: Take the file's word where it changes earlier prices.
        account_id: Which account to read, in a broker's file that holds several. The journal remembers it.
        alias: The study's symbols for the broker's names, as NAME=SYMBOL. The journal remembers them.
        progress: Hears the share of the new bars that is done.
        **reading: The options of `read_prices`.
    """

def inspect(source: Any, *, features: Sequence[str] = ..., **options: Unpack[_Reading]) -> dict[str, Any]:
    """The span, columns and oddities of what `read_prices` reads. Rows, times and closes are the first symbol's."""
