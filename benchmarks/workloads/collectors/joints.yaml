# Players of ten agents with 158 values and 20 actions, which wait 4 ms in each tick.
title: 158 values and 20 actions
target: 0.95
game: [stand-in:joints]
step_delay: 0.004
warm_up: 3000
steps: 15000 # for each player
config:
  behaviors:
    StandIn: { trainer_type: auto }
