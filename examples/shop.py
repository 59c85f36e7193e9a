"""A shop that orders stock each morning, and the rule of thumb that it uses today."""

import bellmark as bm


def outcomes(stock, order):
    for demand, chance in enumerate([0.2, 0.5, 0.3]):
        sold = min(stock + order, demand)
        profit = 5 * sold - 2 * order - 0.1 * stock
        yield chance, stock + order - sold, profit, {"lost": demand - sold, "held": stock}


def model(shelf=10):
    return bm.from_function(outcomes, actions=lambda stock: range(shelf + 1 - stock), start=0)


def order_up_to_four(stock):
    return max(0, 4 - stock)
