"""The seccomp filter: which system calls are refused, and which wait for the keeper's answer."""

import ctypes
import errno
import os
import struct

from . import kernel

_AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
# name:x86_64:aarch64. The newer architecture lacks the older calls.
_TABLE = """
open:2: creat:85: openat:257:56 truncate:76:45 mkdir:83: mkdirat:258:34 mknod:133: mknodat:259:33 rmdir:84: unlink:87:
unlinkat:263:35 symlink:88: symlinkat:266:36 link:86: linkat:265:37 rename:82: renameat:264:38 renameat2:316:276
chmod:90: fchmod:91:52 fchmodat:268:53 chown:92: fchown:93:55 lchown:94: fchownat:260:54 utime:132: utimes:235:
futimesat:261: utimensat:280:88 setxattr:188:5 lsetxattr:189:6 fsetxattr:190:7 removexattr:197:14 lremovexattr:198:15
fremovexattr:199:16 socket:41:198 socketpair:53:199 bind:49:200 listen:50:201 connect:42:203 sendto:44:206
sendmsg:46:211 sendmmsg:307:269 add_key:248:217 request_key:249:218 keyctl:250:219 mount:165:40 pivot_root:155:41
seccomp:317:277 io_uring_setup:425:425 open_tree:428:428 move_mount:429:429 fsopen:430:430 openat2:437:437
fchmodat2:452:452
"""
# Each is a way round the keeper. Programs fall back on older calls when the kernel seems not to have them.
_ABSENT = "io_uring_setup openat2 fchmodat2 mount pivot_root open_tree move_mount fsopen add_key request_key keyctl"
_FIRST_UNKNOWN = 463
_ATTRIBUTES = "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"

_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW, _NOTIFY, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_NEW_LISTENER, _WAIT_KILLABLE = 8, 32
_UNIX, _INET, _INET6, _NETLINK = 1, 2, 10, 16
_STREAM, _SEQPACKET, _FAST_OPEN = 1, 5, 0x20000000
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Code = list[tuple[int, int, int, int]]


_COLUMN = 1 + list(_AUDIT_ARCHITECTURES).index(os.uname().machine)
NUMBERS = {row[0]: int(row[_COLUMN]) for entry in _TABLE.split() if (row := entry.split(":"))[_COLUMN]}


def install(brokered: list[str], *, reads: bool, loopback: bool, unix: str) -> int:
    """Returns the descriptor on which the brokered calls arrive. `unix` sockets are allowed, brokered or refused."""
    treatment = {name: _return(_NOTIFY) for name in brokered}
    treatment |= {name: _return(_FAIL | errno.ENOSYS) for name in _ABSENT.split()}
    treatment |= {name: _return(_FAIL | errno.EOPNOTSUPP) for name in _ATTRIBUTES.split()}
    if not reads:
        treatment |= {"open": _if_flag(1, WRITING, _NOTIFY), "openat": _if_flag(2, WRITING, _NOTIFY)}
    internet = _NOTIFY if loopback else _ALLOW
    local = {"allowed": _ALLOW, "brokered": _NOTIFY, "refused": _FAIL | errno.EACCES}[unix]
    families = {_INET: internet, _INET6: internet, _NETLINK: _ALLOW, _UNIX: local}
    treatment["socket"] = _argument(0) + _choose(families)
    if unix != "allowed":
        # One of a pair of datagram sockets can still send to any address.
        treatment["socketpair"] = [*_argument(1), (_AND, 0, 0, 0xF), *_choose({_STREAM: _ALLOW, _SEQPACKET: _ALLOW})]
    if loopback:
        for name, flags in (("sendto", 3), ("sendmsg", 2), ("sendmmsg", 3)):
            treatment[name] = _if_flag(flags, _FAST_OPEN, _FAIL | errno.EOPNOTSUPP)

    absent = _return(_FAIL | errno.ENOSYS)
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _AUDIT_ARCHITECTURES[os.uname().machine]), *absent]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, _FIRST_UNKNOWN), *absent]
    for name, number in NUMBERS.items():
        if body := treatment.get(name):
            code += [(_IF_EQUAL, 0, len(body), number), *body]
    return _load(code + _return(_ALLOW))


def _load(code: Code) -> int:
    instructions = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in code))
    program = struct.pack("HP", len(code), ctypes.addressof(instructions))
    try:
        # Otherwise a signal restarts a call that the keeper has already carried out. Linux 5.19 brought the flag.
        return kernel.call("syscall", NUMBERS["seccomp"], 1, _NEW_LISTENER | _WAIT_KILLABLE, program)
    except OSError:
        return kernel.call("syscall", NUMBERS["seccomp"], 1, _NEW_LISTENER, program)


def _return(verdict: int) -> Code:
    return [(_RETURN, 0, 0, verdict)]


def _argument(index: int) -> Code:
    return [(_LOAD, 0, 0, 16 + 8 * index)]


def _if_flag(index: int, flags: int, verdict: int) -> Code:
    return [*_argument(index), (_IF_ANY_BIT, 0, 1, flags), *_return(verdict), *_return(_ALLOW)]


def _choose(verdicts: dict[int, int]) -> Code:
    cases = [step for value, verdict in verdicts.items() for step in [(_IF_EQUAL, 0, 1, value), *_return(verdict)]]
    return cases + _return(_FAIL | errno.EACCES)
