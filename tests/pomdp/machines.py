"""Small partially observed models whose answers can be worked by hand."""

import bellmark as bm

SIDES = ("left", "right")


def tiger(**options):
    """The tiger problem of Kaelbling, Littman and Cassandra (1998)."""

    def outcomes(side, action):
        if action == "listen":
            return [(1, side, -1)]
        return [(0.5, each, -100 if action == f"open {side}" else 10) for each in SIDES]

    def hear(action, side):
        right = 0.85 if action == "listen" else 0.5
        return [(right if each == side else 1 - right, f"hear {each}") for each in SIDES]

    actions = ["listen", "open left", "open right"]
    doors = bm.from_function(outcomes, actions, start=dict.fromkeys(SIDES, 0.5), **options)
    return bm.partially_observed(doors, hear)


def boxes(start_in=None, **options):
    """A prize is in one of two boxes. Only a box that has it can be claimed, after a sure look."""

    def outcomes(box, action):
        return [(1, box, -1)] if action == "look" else [(1, "over", 10 * (action == "claim"))]

    def look(action, box):
        return [(1, box)]

    mdp = bm.from_function(
        outcomes,
        lambda box: ["look", "leave", "claim"][: 2 + (box == "full")],
        start=start_in or {"full": 0.25, "empty": 0.75},
        states=["full", "empty", "over"],
        terminal="over",
        **options,
    )
    return bm.partially_observed(mdp, look)
