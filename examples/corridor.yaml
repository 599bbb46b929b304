# tiltyard train examples/corridor.yaml --run-id corridor
# The cue is long gone when the choice comes, so this needs memory.
behaviors:
  Corridor:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.003
    network_settings:
      hidden_units: 32
      num_layers: 1
      memory:
        sequence_length: 8
        memory_size: 32
    max_steps: 30000
    summary_freq: 5000
env_settings:
  env_path: game:corridor
  env_args: [agents=64]
