# Players of eight agents that see 64×84 PNG images, and wait 20 ms in each tick.
title: Cameras
target: 0.85
game: [stand-in:camera]
step_delay: 0.02
warm_up: 800
steps: 3200 # for each player
config:
  behaviors:
    StandIn: { trainer_type: auto }
