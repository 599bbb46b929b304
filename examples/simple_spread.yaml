# Three agents learn to cover three landmarks, with MA-POCA. Needs: pip install mpe2
#
#   tiltyard train examples/simple_spread.yaml --run-id spread
env_settings:
  env_path: pettingzoo:mpe2.simple_spread_v4
  num_envs: 32

behaviors:
  agent:
    trainer_type: poca
    max_steps: 150000
    time_horizon: 25
    summary_freq: 30000
    hyperparameters:
      batch_size: 400
      buffer_size: 2400
      num_epoch: 3
      learning_rate: 2.0e-3
      beta: 5.0e-3
      lambd: 0.8
    network_settings:
      normalize: true
      hidden_units: 64
      num_layers: 2
    reward_signals:
      extrinsic:
        gamma: 0.9
        # Each agent is credited with all three agents' rewards. This keeps the returns small.
        strength: 0.1
