"""One year's log of twenty pumps: which changes to their maintenance does it really support?

The log is made up. It is drawn from a model, so we can check the answer afterwards.
"""

import bellmark as bm

WEAR = {  # the next condition, its probability each week, and the cost of a week's running
    "good": ("fair", 0.2, 0),
    "fair": ("worn", 0.25, 20),
    "worn": ("poor", 0.25, 90),
    "poor": ("failed", 0.3, 140),
}
PRACTICE = {  # Fitters differ, which is what lets the log compare the actions.
    "good": {"run": 0.95, "service": 0.05},
    "fair": {"run": 0.9, "service": 0.1},
    "worn": {"run": 0.75, "service": 0.25},
    "poor": {"run": 0.4, "service": 0.6},
    "failed": {"rebuild": 1},
}


def outcomes(condition, action):
    if action == "rebuild":
        return [(1, "good", 900)]
    if action == "service":
        return [(0.9, "good", 150), (0.1, condition, 150)]
    worse, probability, cost = WEAR[condition]
    return [(1 - probability, condition, cost), (probability, worse, cost)]


truth = bm.from_function(
    outcomes, lambda condition: list(PRACTICE[condition]), start="good", minimize=True, average=True
)
log = bm.evaluate(truth, PRACTICE).sample(episodes=20, max_steps=52, seed=0)

# With a real log, begin here: give from_logs the path of a CSV or Excel file.
fleet = bm.from_logs(log, start="good", average=True)
print(bm.solve(fleet).to_frame().select("state", "action", "count", "survival"))

better = bm.improve(fleet)
print(better, better.changes, sep="\n")

before, after = bm.evaluate(truth, better.baseline), bm.evaluate(truth, better)
print(f"In truth the cost falls from {before.mean:.1f} to {after.mean:.1f}.")
print(f"That is {after.regret:.1f} above the optimum.")

figure = bm.plot(better)
figure.savefig("maintenance.png")
