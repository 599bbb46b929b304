import pytest

import tiltyard
from tiltyard.config.loading import load_settings
from tiltyard.config.redaction import redacted


@pytest.mark.parametrize(
    "line",
    [
        "size=4 gravity=-9.81 rate=1e-4 steps=1_000_000 wind=True map_name=8x8 team.red_0=1",
        "level=hard render_mode=rgb_array sizes=[1, 2] kinds=('a','b') num_keys=3 has_key=false",
        "-batchmode --level BigMap --offset -5 -n 5000 --keyboard qwerty",
    ],
)
def test_harmless_arguments_are_kept(line):
    assert redacted(line.split(), "env_args") == line.split()


@pytest.mark.parametrize(
    ("line", "shared"),
    [
        ("api_key=swordfish size=4", "api_key=* size=4"),
        ("--apiKey swordfish --level hard", "--apiKey * --level hard"),
        ("--PASSWORD=swordfish pin=1234", "--PASSWORD=* pin=*"),
        ("--auth Bearer swordfish", "--auth * *"),
        ("--token -swordfish --token a=b", "--token * --token *"),
        ("swordfish -p swordfish", "* -p *"),
        ("account=sk-a1B2 code=hunter2 id=123456789012", "account=* code=* id=*"),
        ("db=postgres://ann:pw@host/a hook=https://a.test/x1", "db=* hook=*"),
        ('options={"password": "swordfish"}', "options=* *"),
        ("c3dvcmRmaXNo== c3dvcmRmaXM=", "* *"),
    ],
)
def test_what_could_be_a_secret_is_redacted(line, shared):
    shared = shared.replace("*", "REDACTED")
    assert redacted({"env_args": tuple(line.split())}) == {"env_args": tuple(shared.split())}
    assert redacted({"env_args": line}) == {"env_args": shared}


@pytest.mark.parametrize(
    ("private", "shared"),
    [
        ({"api_token": "a", "key_count": 3}, {"api_token": "REDACTED", "key_count": 3}),
        ("https://ann:p@ss@a.test/?token=a&b=1", "https://REDACTED@a.test/?token=REDACTED&b=1"),
        ("the options {'api_key': 'a b', 'n': 1}", "the options {'api_key': REDACTED, 'n': 1}"),
        ({"Key": {"env_path": "gym:monkey:Key-v0"}}, {"Key": {"env_path": "gym:monkey:Key-v0"}}),
    ],
)
def test_other_settings_lose_only_what_is_marked_as_secret(private, shared):
    assert redacted(private) == shared


@pytest.mark.parametrize("trainer", ["ppo", "sac", "poca", "auto"])
def test_tiltyards_own_settings_are_no_secrets(trainer):
    data = load_settings({"behaviors": {"Key": {"trainer_type": trainer}}}).to_dict()
    assert redacted(data) == data


def test_no_game_is_started_with_a_redacted_argument(tmp_path):
    with pytest.raises(tiltyard.ConfigError, match=r"agents=REDACTED\. Give them all with --env-a"):
        tiltyard.train(env="game:ball", env_args=["agents=REDACTED"], results_dir=tmp_path)
