import ipaddress
import stat
import subprocess
from datetime import UTC, datetime, timedelta

import msgspec
import pytest
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from webhook.errors import InputError
from webhook.install.certificates import Identity, certificates_in, issue
from webhook.install.renewal import OVERLAP, wanted_identity
from webhook.sandbox.replica import GPUWARDEN

HOST = "gpuwarden.gpuwarden-system.svc"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
NONE = Identity(b"", b"", b"")


def trusted(identity, authorities, name=None, now=NOW):
    policy = PolicyBuilder().store(Store(certificates_in(authorities))).time(now)
    verifier = policy.build_server_verifier(name or x509.DNSName(HOST))
    try:
        return bool(verifier.verify(certificates_in(identity.certificate)[0], []))
    except VerificationError:
        return False


def test_a_certificate_is_good_for_its_names_and_addresses_alone():
    identity = issue([HOST, "10.0.0.5", "[::1]"], NOW)
    addresses = [x509.IPAddress(ipaddress.ip_address(each)) for each in ("10.0.0.5", "::1")]
    assert all(trusted(identity, identity.authorities, name) for name in [None, *addresses])
    assert not trusted(identity, identity.authorities, x509.DNSName("example.com"))
    assert trusted(identity, identity.authorities, now=NOW - timedelta(minutes=30))
    assert "PRIVATE" not in repr(identity)


@pytest.mark.parametrize("host", ["", "https://example.com", "example.com:8443", "a b", "bücher"])
def test_what_is_not_a_host_is_refused(host):
    with pytest.raises(InputError, match="not a host name"):
        issue([host])


def test_the_command_keeps_the_key_private_and_renews_with_an_overlap(tmp_path):
    command = [*GPUWARDEN, "certs", "--dir", tmp_path / "new", "--host", "localhost", HOST]
    subprocess.run(command, check=True, capture_output=True)
    first = Identity.read(tmp_path / "new")
    subprocess.run(command, check=True, capture_output=True)
    second = Identity.read(tmp_path / "new")

    assert stat.S_IMODE((tmp_path / "new" / "tls.key").stat().st_mode) == 0o600
    assert first.key != second.key
    assert all(trusted(each, second.authorities, now=datetime.now(UTC)) for each in (first, second))


@pytest.mark.parametrize(
    "stored",
    [
        NONE,
        Identity(b"junk", b"junk", b"junk"),
        issue([HOST], NOW - timedelta(days=400)),
        issue(["another.svc"], NOW),
        msgspec.structs.replace(issue([HOST], NOW), key=issue([HOST]).key),
        msgspec.structs.replace(issue([HOST], NOW), authorities=issue([HOST]).authorities),
    ],
    ids=["missing", "garbled", "expired", "other-name", "other-key", "other-authority"],
)
def test_an_unusable_secret_is_replaced_and_what_is_served_stays_trusted(stored):
    served = issue([HOST], NOW - timedelta(days=1))
    wanted = wanted_identity(stored, served, HOST, NOW)
    assert wanted.valid_certificate(NOW)
    assert trusted(wanted, wanted.authorities)
    assert trusted(served, wanted.authorities)


def test_over_the_years_each_certificate_overlaps_the_next_and_is_then_dropped():
    stored, renewals = issue([HOST], NOW), 0
    for day in range(0, 1000, 5):
        now = NOW + timedelta(days=day)
        wanted = wanted_identity(stored, stored, HOST, now)
        assert trusted(stored, wanted.authorities, now=now)
        assert trusted(wanted, wanted.authorities, now=now + timedelta(days=100))
        if wanted != stored:
            renewals += 1
            assert wanted_identity(wanted, stored, HOST, now + OVERLAP / 2) == wanted
            wanted = wanted_identity(wanted, wanted, HOST, now + OVERLAP * 2)
            assert not trusted(stored, wanted.authorities, now=now)
        stored = wanted
    assert renewals == 4
