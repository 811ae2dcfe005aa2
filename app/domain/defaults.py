"""The terms that `sales put` and `sales import` give a new sale. Apart, so that `--help` imports nothing heavy."""

DEFAULT_BUYER_LIMIT = 1
DEFAULT_HOLD_S = 900
