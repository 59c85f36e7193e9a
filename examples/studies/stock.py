"""What does it cost to promise that 99% of demand is met from the shelf, and how do we order?

The demand and the costs are made up.
"""

from scipy import stats

import bellmark as bm

DAILY_DEMAND = 6
DEMANDS = bm.discretise(stats.poisson(DAILY_DEMAND))
SHELF = 60
DELIVERY, HOLDING, MARGIN = 40, 0.5, 6  # per order, per unit kept overnight, per sale lost


def order_in(stock, order):
    return stock + order, DELIVERY * (order > 0)


def sell(shelf):
    for probability, demand in DEMANDS:
        left, lost = max(shelf - demand, 0), max(demand - shelf, 0)
        yield probability, left, HOLDING * left + MARGIN * lost, {"lost": lost}


shop = bm.from_function(
    sell,
    actions=lambda stock: range(SHELF + 1 - stock),
    post_decision=order_in,
    start=0,
    minimize=True,
    average=True,
)

# The optimum under a limit orders at random in one state, so ask for a rule that staff can follow.
limit = 0.01 * DAILY_DEMAND
promised = bm.solve(shop, at_most={"lost": limit})
rules = {
    "No promise": bm.simplify(bm.solve(shop), leaves=2),
    "99% promised": bm.simplify(promised, leaves=2),
}
for name, rule in rules.items():
    met = 1 - bm.evaluate(shop, rule).measures["lost"] / DAILY_DEMAND
    print(f"{name}: '{rule}' costs {rule.value:.2f} a day and meets {met:.1%} of demand.")
print(f"So the promise costs {rules['99% promised'].value - rules['No promise'].value:.2f} a day.")
print(f"No policy that keeps the promise costs under {promised.value(0):.2f}.")

figure = bm.plot(bm.frontier(shop, "lost", points=20))
figure.axes[0].axvline(limit, color="grey", linestyle=":")
figure.axes[0].set(xlabel="sales lost a day (dotted: the promise)", ylabel="cost a day")
figure.savefig("stock.png")
