"""An early look at the files and folders that a config names. It needs no torch."""

from pathlib import Path

from tiltyard.acting.scripts import import_script
from tiltyard.config.game_names import is_script
from tiltyard.config.sections.behavior import BehaviorSettings
from tiltyard.config.sections.settings import Settings
from tiltyard.envs.importing import restoring_import_path
from tiltyard.envs.unity.demos.format import DemoError
from tiltyard.envs.unity.demos.reader import demo_files
from tiltyard.errors import ConfigError, TiltyardError
from tiltyard.system.paths import require_short
from tiltyard.system.scratch import temporary_file


def require_input_files(settings: Settings) -> None:
    """Fail before any game is launched if one of these paths leads nowhere."""
    if settings.checkpoint_settings.inference:
        return
    if (export_path := settings.checkpoint_settings.export_path) is not None:
        try:
            temporary_file(Path(export_path)).close()
        except OSError as error:
            require_short(error.filename or export_path)
            place = settings.where("checkpoint_settings", "export_path")
            raise ConfigError(
                f"{place}: cannot use {export_path} as a folder: {error.strerror}. Check the path."
            ) from error
    behaviors: dict[tuple[str, ...], BehaviorSettings] = {
        ("behaviors", name): each for name, each in settings.behaviors.items()
    }
    if settings.default_settings and not behaviors:
        behaviors["default_settings",] = settings.default_settings
    for at, behavior in behaviors.items():
        for path in behavior.self_play.opponents if behavior.self_play else ():
            place = settings.where(*at, "self_play", "opponents")
            if is_script(path):
                try:
                    with restoring_import_path():
                        import_script(path)
                except TiltyardError as error:
                    raise ConfigError(f"{place}: {error}") from error
            elif not Path(path).is_file():
                require_short(path)
                raise ConfigError(f"{place}: there is no model at {path}. Check the path.")
        for keys, section in [
            (("reward_signals", "gail"), behavior.reward_signals.gail),
            (("behavioral_cloning",), behavior.behavioral_cloning),
        ]:
            try:
                if section:
                    demo_files(Path(section.demo_path))
            except DemoError as error:
                raise ConfigError(f"{settings.where(*at, *keys, 'demo_path')}: {error}") from error
