import stat
import string
import time

import pytest

from calclip.errors import InvalidId, InvalidInput
from calclip_service.ids import LIFETIME_DAYS, Claim, PredictionIds, digest, signing_secret
from calclip_service.settings import Settings

CLAIM = Claim(
    "pets", "3f9c21ab", "sals-fitted", True, digest(["cat", "dog"]), digest(["cat"]), 0.1 + 0.2, "n"
)
DAY = 86400


def issued(monkeypatch, seconds_ago):
    then = time.time() - seconds_ago
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: then)
        return PredictionIds("secret").sign(CLAIM)


@pytest.mark.parametrize("seconds_ago", [0, LIFETIME_DAYS * DAY - 60, -300])
def test_any_replica_with_the_secret_reads_an_id_even_if_its_clock_is_behind(monkeypatch, seconds_ago):
    assert PredictionIds("secret").verify(issued(monkeypatch, seconds_ago)) == CLAIM


def test_an_old_id_has_expired(monkeypatch):
    with pytest.raises(InvalidId, match="over 30 days old"):
        PredictionIds("secret").verify(issued(monkeypatch, LIFETIME_DAYS * DAY + 60))


def test_an_altered_id_or_another_services_is_refused():
    ids = PredictionIds("secret")
    token = ids.sign(CLAIM)
    altered = {f"{token[:at]}~{token[at + 1 :]}" for at in range(len(token))}
    altered |= {token[:-1] + last for last in string.ascii_letters + string.digits}
    for wrong in altered - {token} | {"", "é", token[:-1], token + "x", PredictionIds("other").sign(CLAIM)}:
        with pytest.raises(InvalidId, match="not issued by this service"):
            ids.verify(wrong)


def test_the_generated_secret_is_private_and_survives_a_restart(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    assert signing_secret(Settings()) == signing_secret(Settings()) != ""
    assert stat.S_IMODE((tmp_path / "calclip" / "secret").stat().st_mode) == 0o600
    assert signing_secret(Settings(secret="given")) == "given"


def test_a_state_folder_that_cannot_be_made_names_the_way_out(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    with pytest.raises(InvalidInput, match="Set CALCLIP_SECRET"):
        signing_secret(Settings())
