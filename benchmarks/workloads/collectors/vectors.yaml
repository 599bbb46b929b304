# Players of twelve agents in the ball game, which wait 10 ms in each tick.
title: 8 values and 2 actions
target: 0.95
game: [game:ball, agents=12]
step_delay: 0.01
warm_up: 1200
steps: 8000 # for each player
config:
  behaviors:
    3DBall: { trainer_type: auto }
