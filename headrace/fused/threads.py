"""Helper threads, which share a pass's pieces with the thread that XLA runs it on.

A thread claims one piece at a time, so a helper whose core is busy with an actor takes few or
none. Waking a thread takes as long as a small piece does, so one with nothing to do first polls
for a moment. It yields its core at every poll, to any actor that wants it.
"""

import ctypes
import threading
from functools import cache

import numpy as np

from headrace.fused.products import address_of
from headrace.lanes import machine

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
_POLLS = 2000  # about a millisecond, which is longer than XLA's work between two passes
_PTHREAD_BYTES = 64  # enough for a mutex or a condition variable, on Linux and on macOS

# `kernel(piece, buffers, count)` runs `count` pieces, and returns when all are done. A helper calls
# it with a null `piece`, and never returns. The mutex guards all the globals. A caller that finds
# the helpers at work for another runs its own pieces alone.
_POOL = """
@piece = internal global ptr null
@buffers = internal global ptr null
@unclaimed = internal global i64 0
@unfinished = internal global i64 0

declare i32 @sched_yield()
declare i32 @pthread_mutex_trylock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

; It is held for a few instructions at a time, so this never sleeps.
define internal void @lock() nounwind {{
entry:
  br label %try
try:
  %error = call i32 @pthread_mutex_trylock(ptr {mutex})
  %is_mine = icmp eq i32 %error, 0
  br i1 %is_mine, label %exit, label %yield
yield:
  call i32 @sched_yield()
  br label %try
exit:
  ret void
}}

; Returns when the counter is zero, or is not, or perhaps before. The mutex is held, as for `drain`.
define internal void @await(ptr %counter, i1 %wants_zero, ptr %condition) nounwind {{
entry:
  call i32 @pthread_mutex_unlock(ptr {mutex})
  br label %poll
poll:
  %polls = phi i64 [0, %entry], [%polls.next, %yield]
  %seen = load atomic volatile i64, ptr %counter monotonic, align 8
  %seems_zero = icmp eq i64 %seen, 0
  %seems_ready = icmp eq i1 %seems_zero, %wants_zero
  br i1 %seems_ready, label %ready, label %yield
yield:
  call i32 @sched_yield()
  %polls.next = add i64 %polls, 1
  %more = icmp ult i64 %polls.next, {polls}
  br i1 %more, label %poll, label %tired
ready:
  call void @lock()
  ret void
tired:
  call void @lock()
  %value = load volatile i64, ptr %counter
  %is_zero = icmp eq i64 %value, 0
  %is_ready = icmp eq i1 %is_zero, %wants_zero
  br i1 %is_ready, label %exit, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr {mutex})
  br label %exit
exit:
  ret void
}}

; Runs pieces until none is unclaimed. The mutex is held on entry and on return.
define internal void @drain() nounwind {{
entry:
  br label %look
look:
  %unclaimed = load volatile i64, ptr @unclaimed
  %none = icmp eq i64 %unclaimed, 0
  br i1 %none, label %exit, label %claim
claim:
  %index = sub i64 %unclaimed, 1
  store volatile i64 %index, ptr @unclaimed
  %piece = load volatile ptr, ptr @piece
  %buffers = load volatile ptr, ptr @buffers
  call i32 @pthread_mutex_unlock(ptr {mutex})
  call void %piece(ptr %buffers, i64 %index)
  call void @lock()
  %unfinished = load volatile i64, ptr @unfinished
  %left = sub i64 %unfinished, 1
  store volatile i64 %left, ptr @unfinished
  br label %look
exit:
  ret void
}}

define void @kernel(ptr %piece, ptr %buffers, i64 %count) nounwind {{
entry:
  call void @lock()
  %is_helper = icmp eq ptr %piece, null
  br i1 %is_helper, label %help, label %offer
help:
  call void @drain()
  call i32 @pthread_cond_broadcast(ptr {done})
  call void @await(ptr @unclaimed, i1 false, ptr {offered})
  br label %help
offer:
  %other = load volatile ptr, ptr @piece
  %is_free = icmp eq ptr %other, null
  %is_several = icmp ugt i64 %count, 1
  %shares = and i1 %is_free, %is_several
  br i1 %shares, label %share, label %decline
share:
  store volatile ptr %piece, ptr @piece
  store volatile ptr %buffers, ptr @buffers
  store volatile i64 %count, ptr @unclaimed
  store volatile i64 %count, ptr @unfinished
  call i32 @pthread_cond_broadcast(ptr {offered})
  call void @drain()
  br label %join
join:
  %unfinished = load volatile i64, ptr @unfinished
  %is_done = icmp eq i64 %unfinished, 0
  br i1 %is_done, label %release, label %wait
wait:
  call void @await(ptr @unfinished, i1 true, ptr {done})
  br label %join
release:
  store volatile ptr null, ptr @piece
  call i32 @pthread_mutex_unlock(ptr {mutex})
  ret void
decline:
  call i32 @pthread_mutex_unlock(ptr {mutex})
  br label %alone
alone:
  %index = phi i64 [0, %decline], [%index.next, %alone]
  call void %piece(ptr %buffers, i64 %index)
  %index.next = add i64 %index, 1
  %more = icmp ult i64 %index.next, %count
  br i1 %more, label %alone, label %exit
exit:
  ret void
}}
"""


class Pool:
    """A process's helpers. They last as long as it does."""

    def __init__(self) -> None:
        libc = ctypes.CDLL(None)
        self._memory = np.zeros((3, _PTHREAD_BYTES), np.uint8)
        mutex, offered, done = (ctypes.c_void_p(row.ctypes.data) for row in self._memory)
        libc.pthread_mutex_init(mutex, None)
        libc.pthread_cond_init(offered, None)
        libc.pthread_cond_init(done, None)
        named = {"mutex": mutex, "offered": offered, "done": done}
        addresses = {name: address_of(pointer) for name, pointer in named.items()}
        ir = _POOL.format(polls=_POLLS, **addresses)
        self._run = machine.load(machine.assemble(ir, machine.native_target()), _SIGNATURE)
        self._helpers = 0

    def grow(self, helpers: int) -> None:
        """Starts helpers until there are this many."""
        while self._helpers < helpers:
            threading.Thread(target=self._help, name="headrace-helper", daemon=True).start()
            self._helpers += 1

    def _help(self) -> None:
        self._run(None, None, 0)

    def call(self, piece: str, buffers: str, count: int) -> str:
        """The LLVM instruction that runs `piece(buffers, index)` for each index below `count`."""
        return f"call void {address_of(self._run)}(ptr {piece}, ptr {buffers}, i64 {count})"


@cache
def pool() -> Pool:
    return Pool()
