"""The certificate of a problem that only stands in for the one that the user has in mind."""

from dataclasses import dataclass

from separatrix.certificate import Certificate


@dataclass(frozen=True)
class ApproximateCertificate(Certificate):
    """A `Certificate` whose `problem` says, in words, what its bounds and status are about."""

    problem: str
