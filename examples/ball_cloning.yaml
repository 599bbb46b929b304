# Learn to balance the ball by copying a recording, with no reward at all.
#
#   tiltyard demo
#   tiltyard record tiltyard-demo --episodes 20 -o ball.demo
#   tiltyard train examples/ball_cloning.yaml --run-id cloning
behaviors:
  3DBall:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 4096
      learning_rate: 0.002
      num_epoch: 0  # PPO takes no steps of its own
    network_settings:
      normalize: true
      hidden_units: 64
    reward_signals:
      extrinsic:
        strength: 0
    behavioral_cloning:
      demo_path: ball.demo
    max_steps: 40000
    summary_freq: 10000

env_settings:
  env_path: game:ball
