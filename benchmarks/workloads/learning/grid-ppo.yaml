title: PPO, pixels
game: [game:grid, agents=64]
goal: 0.9 # of 0.98
episodes: 512
steps: 100000
config:
  behaviors:
    Grid:
      trainer_type: ppo
      max_steps: 120000 # where the schedules end
      time_horizon: 16
      hyperparameters:
        { batch_size: 256, buffer_size: 1024, learning_rate: 0.002, beta: 0.01, lambd: 0.9 }
      network_settings: { hidden_units: 32, vis_encode_type: simple, goal_conditioning_type: hyper }
      reward_signals:
        extrinsic: { gamma: 0.9 }
