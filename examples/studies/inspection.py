"""A bearing's wear is hidden. When should we inspect it, and what is a vibration sensor worth?

The probabilities and the costs are made up. A step is a week.
"""

import bellmark as bm

DISCOUNT = 0.998  # about 11% interest a year
WEAR = {"sound": ("worn", 0.02), "worn": ("failed", 0.1)}
INSPECTION, REPLACEMENT, BREAKDOWN = 150, 800, 9_000
ALARMS = {"sound": 0.1, "worn": 0.6}  # how often the sensor trips in a week


def actions(wear):
    return ["replace"] if wear == "failed" else ["run", "inspect", "replace"]


def outcomes(wear, action):
    if action == "replace":
        return [(1, "sound", BREAKDOWN if wear == "failed" else REPLACEMENT)]
    worse, probability = WEAR[wear]
    cost = INSPECTION * (action == "inspect")
    return [(1 - probability, wear, cost), (probability, worse, cost)]


def without_sensor(action, wear):
    return [(1, "quiet" if action == "run" and wear != "failed" else wear)]


def with_sensor(action, wear):
    if action == "run" and wear != "failed":
        return [(ALARMS[wear], "alarm"), (1 - ALARMS[wear], "quiet")]
    return without_sensor(action, wear)


bearing = bm.from_function(outcomes, actions, start="sound", minimize=True, discount=DISCOUNT)
blind = bm.solve(bm.partially_observed(bearing, without_sensor))
sensed = bm.solve(bm.partially_observed(bearing, with_sensor))

weekly = 1 - DISCOUNT  # turns a present cost into the weekly payment that is worth the same
for name, best in {"Without the sensor": blind, "With it": sensed}.items():
    print(f"{name}: {best.upper * weekly:.2f} a week, within {best.error_bound * weekly:.0e}.")
    act, seen = best.controller.episode(), [None] + ["quiet"] * 4
    print("In five weeks with no sign of wear:", *map(act, seen))
print(f"The sensor is worth {(blind.upper - sensed.upper) * weekly:.2f} a week.")
print(f"No sensor can be worth over {blind.full_observation_gain * weekly:.2f}.")

figure = bm.plot(sensed)
figure.savefig("inspection.png")
