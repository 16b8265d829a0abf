from datetime import UTC, datetime, timedelta

import pytest

from webhook.errors import InputError
from webhook.install.certificates import LIFETIME, issue
from webhook.server import tls
from webhook.server.tls import ServingTls

NOW = datetime.now(UTC).replace(microsecond=0)
OLD, NEW = issue(["a"], NOW - timedelta(days=1)), issue(["a"], NOW)


@pytest.fixture
def serving(tmp_path, monkeypatch):
    monkeypatch.setattr(tls, "_CHECK_SECONDS", 0)
    OLD.write(tmp_path)
    return ServingTls(tmp_path)


def test_unchanged_files_are_not_loaded_again(serving):
    assert serving.context() is serving.context()


def test_the_last_good_pair_is_served_until_the_new_one_is_whole(serving, tmp_path):
    good = serving.context()
    for step in (
        lambda: (tmp_path / "tls.crt").write_bytes(NEW.certificate[:200]),
        lambda: (tmp_path / "tls.crt").write_bytes(NEW.certificate),
        lambda: (tmp_path / "tls.key").unlink(),
        lambda: (tmp_path / "tls.key").write_bytes(b""),
    ):
        step()
        assert serving.context() is good
    (tmp_path / "tls.key").write_bytes(NEW.key)
    assert serving.context() is not good
    assert serving.expires() == NOW + LIFETIME


def test_a_secret_volume_is_followed_through_its_swapped_link(tmp_path, monkeypatch):
    monkeypatch.setattr(tls, "_CHECK_SECONDS", 0)
    OLD.write(tmp_path / "..old")
    NEW.write(tmp_path / "..new")
    (tmp_path / "..data").symlink_to("..old")
    for name in ("tls.crt", "tls.key"):
        (tmp_path / name).symlink_to(f"..data/{name}")
    serving = ServingTls(tmp_path)
    (tmp_path / "..next").symlink_to("..new")
    (tmp_path / "..next").replace(tmp_path / "..data")
    assert serving.expires() == NOW + LIFETIME


def test_a_start_without_usable_files_says_what_to_do(tmp_path):
    with pytest.raises(InputError, match=r"No such file.*gpuwarden certs"):
        ServingTls(tmp_path)
    OLD.write(tmp_path)
    with pytest.raises(InputError, match="--client-ca"):
        ServingTls(tmp_path, tmp_path / "tls.key")
