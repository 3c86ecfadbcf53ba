"""The default study's verdict on every price file in a folder: python benchmarks/real_files.py FOLDER"""

import sys
from pathlib import Path

import numpy as np

import compoundrl as crl

OPTIONS = {"wti_1d": {"end": "2020-04-17"}}  # the price was negative on the next day

ratios = []
print("| File | Verdict | p | Strategy | Constant | Buy-and-hold | Largest stake |\n|---|---|--:|--:|--:|--:|---|")
for path in sorted(Path(sys.argv[1]).glob("*.csv*")):
    name = path.name.split(".")[0]
    summary = crl.study(path, **OPTIONS.get(name, {})).summary
    ends = [
        run["final_equity"]
        for run in (
            summary["strategy"],
            summary["baselines"]["constant"],
            summary["baselines"]["buy_and_hold"],
        )
    ]
    leader = summary["policy"]["model"]
    ratios.append(ends[0] / ends[1])
    print(
        f"| `{name}` | {summary['verdict']} | {summary['p_value']:.3f} | "
        f"{' | '.join(f'{end:.3f}' for end in ends)} | {leader} |",
        flush=True,
    )
print(f"Strategy over constant: median {np.median(ratios):.3f}, least {min(ratios):.3f}, most {max(ratios):.3f}")
