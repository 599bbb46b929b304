# Players of eight agents that see 64×84 PNG images, and wait 50 ms in each tick.
title: Cameras
target: 0.85
game: [stand-in:camera]
step_delay: 0.05
warm_up: 300
steps: 1500 # for each player
config:
  behaviors:
    StandIn: { trainer_type: auto }
