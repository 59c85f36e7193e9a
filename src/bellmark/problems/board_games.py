"""The catalogue's games. Each loads its rules only when it is asked for."""

from bellmark.core.game import Game


def tic_tac_toe() -> Game:
    from bellmark.games.tic_tac_toe import TicTacToe

    return TicTacToe()


def connect_four() -> Game:
    from bellmark.games.connect_four import ConnectFour

    return ConnectFour()
