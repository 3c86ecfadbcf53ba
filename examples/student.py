"""Reproduce the paper's two wheels, then solve a problem of your own: exactly, and by learning."""

import numpy as np

import compoundrl as crl
from compoundrl.core.updates import Sarsa

# 1. The paper. With out="wheels" this also writes its figures.
wheels = crl.reproduce("wheels").summary
for objective in ("compound", "simple"):
    ending = wheels[objective]
    print(f"{objective:9} ends on {ending['choices']} and compounds at {ending['geometric_return']:+.1%} a play")

# 2. Your own problem. A farm can insure its harvest, and a drought makes another more likely.
# Each array is (states, actions, outcomes): last year was wet or dry; go bare or insure; rain or drought.
farm = crl.ReturnMDP(
    probabilities=[[[0.95, 0.05]] * 2, [[0.7, 0.3]] * 2],
    next_states=[[[0, 1]] * 2] * 2,
    returns=[[[0.5, -0.8], [0.2, -0.1]]] * 2,
    action_names=["go bare", "insure"],
)


def show(name, q):
    wet, dry = (farm.action_names[action] for action in q.argmax(axis=1))
    print(f"{name:26} after a wet year: {wet:8} after a dry one: {dry}")


exact = crl.solve(farm, discount=0.9)
learned = crl.q_learning(farm, discount=0.9, steps=200_000, runs=11).q.mean(axis=0)
show("Exact, simple objective", crl.solve(farm, discount=0.9, objective="simple"))
show("Exact, compound objective", exact)
show("Compound Q-learning", learned)
show("Compound Sarsa(λ)", crl.q_learning(farm, rule=Sarsa(trace_decay=0.5), steps=200_000).q[0])
print(f"Q-learning's mean table is within {np.abs(learned - exact).max():.3f} of Q* (Theorem 1).")
