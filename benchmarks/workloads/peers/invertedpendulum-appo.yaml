# Sample Factory's budget and published return for InvertedPendulum-v4:
# https://github.com/alex-petrenko/sample-factory, docs/09-environment-integrations/mujoco.md.
# These flags are added to its own settings for MuJoCo, which come with the package.
title: InvertedPendulum-v5
game: [gym:InvertedPendulum-v5]
goal: 1000
episodes: 20
steps: 10000000
config:
  sample_factory:
    serial_mode: true # one process, which stands still while a model is judged
