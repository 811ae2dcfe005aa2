"""A throwaway certificate authority, and the one certificate that all three servers present."""

import ipaddress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from app.local.ports import HOST
from app.local.state import write_private

_AUTHORITY = "Surgegate local CA"


class Certificates(NamedTuple):
    ca: Path
    certificate: Path
    key: Path

    @classmethod
    def under(cls, folder: Path) -> Self:
        return cls(folder / "ca.pem", folder / "server.pem", folder / "server.key")

    def create_if_absent(self) -> None:
        """The authority's key is never saved, so trusting `ca` trusts these servers and nothing else."""
        if all(file.exists() for file in self):
            return
        ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        names = [x509.DNSName("localhost"), x509.IPAddress(ipaddress.ip_address(HOST))]
        authority = [x509.BasicConstraints(ca=True, path_length=0), signs_certificates]
        write_private(self.ca, _issue(_AUTHORITY, ca_key, ca_key, authority))
        write_private(self.certificate, _issue("localhost", key, ca_key, [x509.SubjectAlternativeName(names)]))
        pem = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        write_private(self.key, pem.decode())


def _issue(
    subject: str,
    key: ec.EllipticCurvePrivateKey,
    ca_key: ec.EllipticCurvePrivateKey,
    extensions: list[x509.ExtensionType],
) -> str:
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(x509.Name.from_rfc4514_string(f"CN={subject}"))
        .issuer_name(x509.Name.from_rfc4514_string(f"CN={_AUTHORITY}"))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=1))
        .not_valid_after(now + timedelta(days=3650))
        # Python 3.13 verifies strictly, and wants both identifiers.
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()), critical=False)
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
    return builder.sign(ca_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
