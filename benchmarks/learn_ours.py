"""Our side of learn.py: whole calls of `crl.learn`."""

import gymnasium
import jax
from learn_task import Race, rate, serve

import compoundrl as crl

SPEED = {
    "ppo": ("Bets", {"environments": 64, "rollout_steps": 64, "passes": 4, "minibatches": 8}),
    "dqn": (
        "CappedCoin",
        {"environments": 16, "rollout_steps": 16, "gradient_steps": 16, "batch": 64, "replay": 2**14},
    ),
}


def environment(name, compiled):
    """Under a wrapper, one of our problems is stepped in Python like any other environment."""
    return f"compoundrl/{name}-v0" if compiled else lambda: gymnasium.Wrapper(gymnasium.make(f"compoundrl/{name}-v0"))


def speed(work, compiled):
    (name, options), steps = SPEED[work], 2**18 if compiled or work == "ppo" else 2**16
    return rate(lambda: crl.learn(environment(name, compiled), work, steps=steps, widths=(64, 64), **options), steps)


def racer(problem, compiled):
    def run(seed):
        race = Race(problem)

        def judge(so_far):
            return race.is_over(lambda: so_far.curves["step"].iloc[-1], so_far.act)

        crl.learn(environment(problem, compiled), seed=seed, callback=judge)
        return race

    return run


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    serve(speed, racer)
