"""The names by which projects start `mlagents-learn` from Python. The rest says what to use."""

from tiltyard.system.installation import explain_missing_modules

_LAUNCHERS = (
    "Of mlagents, it has only the functions of mlagents.trainers.learn that start training. Use "
    "those, or tiltyard.train(), tiltyard.check() and the plug-in classes in tiltyard.plugins."
)

explain_missing_modules(
    __name__,
    {
        "": _LAUNCHERS,
        "envs": "Import from mlagents_envs, as in mlagents_envs.environment.",
        "tf_utils": "It does not use TensorFlow.",
        "torch_utils": "Import torch itself, and choose the device with --torch-device.",
        "trainers.demo_loader": "Use tiltyard.inspect() to look inside a recording.",
        "trainers.upgrade_config": "Run tiltyard upgrade-config.",
        "utils": "Run mlagents-push-to-hf or mlagents-load-from-hf.",
    },
)
