"""Carrying a trained policy into a game, or a network, that has changed.

`matching` says where each old value now is. `rewiring` moves the weights accordingly, and
`distillation` teaches the new network whatever that could not keep. `surgery` joins them.
`reordering` needs only the rewiring, for sensors that have merely changed places.
"""
