"""Reads a failed installer's output, and says what to do.

`labctl` loads this file before anything is installed: no imports, and nothing after Python 3.9.
"""

DISK_FULL = "The disk is full. Free some space and try again."
_UNKNOWN = "The course does not recognise this failure. The installer's own message is above."
# The first match wins. The network is last, because apt also reports sources that it did not need.
_CAUSES = (
    (DISK_FULL, ("no space left on device", "enough free space in")),
    (
        "Another program is using apt, such as the automatic updates. "
        "Wait until it has finished, then try again.",
        ("could not get lock", "unable to acquire the dpkg frontend lock"),
    ),
    (
        "An earlier install was interrupted. Run `sudo dpkg --configure -a`, then try again.",
        ("dpkg was interrupted",),
    ),
    (
        "A package has no wheel for this system, and could not be built from source. "
        "Update your system or install a compiler, or use a seat (the all-in-one image): "
        "see docs/seats.md.",
        ("failed to build `", "wheel for the current platform", "no wheels with a matching"),
    ),
    (
        "The installer was killed, usually for lack of memory. Give Docker more memory, and try "
        "again.",
        ("exit code: 137", "non-zero code: 137"),
    ),
    (
        "The registry limits how often it may be used. Run `docker login`, or try again later.",
        ("toomanyrequests", "pull rate limit"),
    ),
    (
        "Docker's credential helper failed. Check `credsStore` in ~/.docker/config.json.",
        ("error getting credentials",),
    ),
    (
        "A server's certificate is not trusted. If your network inspects TLS, "
        "give the course its certificates: see docs/troubleshooting.md.",
        ("invalid peer certificate", "certificate verif", "x509:"),
    ),
    (
        "A download failed. Check your network and proxy: see docs/troubleshooting.md.",
        (
            "failed to fetch",
            "failed to download",
            "error sending request",
            "temporary failure",
            "could not resolve",
            "no such host",
            "dial tcp",
            "proxyconnect",
            "proxyerror",
            "newconnectionerror",
            "connection refused",
            "connection reset",
            "timed out",
            "timeout exceeded",
            "handshake timeout",
        ),
    ),
)


def advice(output: str) -> str:
    output = output.lower()
    return next((text for text, signs in _CAUSES if any(s in output for s in signs)), _UNKNOWN)
