# tiltyard train examples/maze_curriculum.yaml --run-id maze_curriculum
# Episodes start near the exit, and further back each time that the agent is ready.
behaviors:
  Maze:
    trainer_type: ppo
    hyperparameters:
      batch_size: 256
      buffer_size: 1024
      learning_rate: 0.001
      beta: 0.05
    network_settings:
      hidden_units: 64
      num_layers: 1
    reward_signals:
      extrinsic:
        gamma: 0.95
    time_horizon: 20
    max_steps: 200000
    summary_freq: 20000

environment_parameters:
  difficulty:
    curriculum:
      - name: Lesson1
        value: 0.125
        completion_criteria: &mostly_escapes
          behavior: Maze
          measure: reward
          threshold: 0.8
          min_lesson_length: 100
      - {name: Lesson2, value: 0.25, completion_criteria: *mostly_escapes}
      - {name: Lesson3, value: 0.375, completion_criteria: *mostly_escapes}
      - {name: Lesson4, value: 0.5, completion_criteria: *mostly_escapes}
      - {name: Lesson5, value: 0.625, completion_criteria: *mostly_escapes}
      - {name: Lesson6, value: 0.75, completion_criteria: *mostly_escapes}
      - {name: Lesson7, value: 0.875, completion_criteria: *mostly_escapes}
      - {name: Lesson8, value: 1}

env_settings:
  env_path: game:maze
  env_args: [agents=32]
