"""`compoundrl compare`."""

from pathlib import Path

from compoundrl.cli.options import AgentOptions, Cluster, Files, Json, Reading, Studying, Workers, keywords
from compoundrl.storage.record import to_json


def compare(
    files: Files,
    /,
    *,
    agents: str,
    settings: Studying = None,
    reading: Reading = None,
    config: Path | None = None,
    workers: Workers = None,
    cluster: Cluster = None,
    agent_options: AgentOptions = None,
    json: Json = False,
) -> None:
    """Rank several agents or settings on the same folds, and correct for having picked the best.

    Args:
        agents: The candidates, separated by commas. Each may have settings of its own, as in
            exact,exact:objective=simple,ppo:network=lstm:seeds=2,eg.
        config: A TOML file of options, or a saved study's folder. Default: none.
    """
    from compoundrl.api.compare import compare as run
    from compoundrl.report.comparison import show_comparison
    from compoundrl.report.results import show_notes
    from compoundrl.report.terminal import progress_bar

    options = keywords(settings, reading) | (agent_options or {})
    with progress_bar("Training") as progress:
        result = run(files, agents, config=config, workers=workers, cluster=cluster, progress=progress, **options)
    show_notes(result.summary)
    if json:
        print(to_json(result.summary))
    else:
        show_comparison(result.summary)
