"""Seatbelt, the sandbox of macOS. In a profile the last rule that matches decides."""

import re
import subprocess
from pathlib import Path

from retinue_workers.sandbox.keeper.plan import HIDDEN, READ, WORKSPACE, Access

PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork file-read* sysctl-read ipc-posix-sem ipc-posix-shm pseudo-tty user-preference-read)
(allow signal process-info* (target same-sandbox))
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(deny file-read-data (regex #"^/dev/(ttys|r?disk)"))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/dtracehelper")
  (literal "/dev/ptmx") (subpath "/dev/fd"))
(allow file-read* file-write* file-ioctl (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.system.opendirectoryd.membership") (global-name "com.apple.system.logger"))"""
_NETWORK = """(allow system-socket)
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (remote ip "*:*") (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote tcp "localhost:*"))"""


def prefix(access: Access, temporary: Path, network: bool) -> list[str]:
    """Blocks. Paths travel as parameters, so that no name can become part of the profile."""
    paths: list[str] = []

    def parameter(path: str) -> str:
        paths.append(path)
        return f'(param "P{len(paths)}")'

    lines = [_BASE]
    git_names = "|".join("".join(f"[{c}{c.upper()}]" for c in name) for name in access.git_names)
    for path, level in sorted(access.rules.items()):
        tree = f"(subpath {parameter(path)})"
        lines.append(f"({'deny' if level == HIDDEN else 'allow'} file-read* {tree})")
        lines.append(f"({'deny' if level <= READ else 'allow'} file-write* {tree})")
        if level <= READ:
            lines.append(f"(deny file-link {tree})")
        if level == WORKSPACE:
            lines.append(f'(deny file-write* file-link (require-all {tree} (regex #"/({git_names})(/|$)")))')
    for path in sorted({*access.rules, *access.above_rules}):
        itself = f"(literal {parameter(path)})"
        lines.append(f"(deny file-write-unlink file-write-create {itself})")
        if path in access.above_rules:
            lines.append(f"(allow file-read-metadata {itself})")
    lines.append("(allow system-socket (socket-domain AF_UNIX))")
    lines.append(f"(allow network-bind network-inbound network-outbound (subpath {parameter(str(temporary))}))")
    if network:
        lines.append(_NETWORK)
    else:
        lines += [_LOOPBACK, *(f'(deny network-outbound (remote tcp "localhost:{port}"))' for port in _ports_in_use())]
    return [PROGRAM, "-p", "\n".join(lines), *(f"-DP{n}={path}" for n, path in enumerate(paths, 1)), "--"]


def _ports_in_use() -> list[str]:
    """A profile can't tell the command's servers from the host's, except that the host's were there first."""
    table = subprocess.run(["/usr/sbin/netstat", "-an", "-p", "tcp"], capture_output=True, text=True, check=False)
    return sorted(set(re.findall(r"\.(\d+)\s+\*\.\*\s+LISTEN", table.stdout)))
