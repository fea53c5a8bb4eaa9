"""The fixed parts of a kernel's LLVM IR, as format strings.

`{F}`, `{I}` and `{B}` are the vector types, `{f}` and `{b}` their suffixes in intrinsics' names,
and `{n}` is a loop's label.
"""

from typing import NamedTuple

PIECE_PARAMETERS = "ptr noalias %in, ptr noalias %out, ptr noalias %scratch"

# The range reduction of sin and cos loses digits on huge angles, so the C library wraps those.
SMALL_ANGLE = """
define internal {F} @small_angle({F} %x) alwaysinline nounwind {{
  %size = call {F} @llvm.fabs.{f}({F} %x)
  %huge = fcmp oge {F} %size, splat (float 8192.0)
  %any = call i1 @llvm.vector.reduce.or.{b}({B} %huge)
  br i1 %any, label %rare, label %usual, !prof !{{!"branch_weights", i32 1, i32 100000}}
rare:
  %wrapped = call {F} @wrap_angle({F} %x)
  %mixed = select {B} %huge, {F} %wrapped, {F} %x
  ret {F} %mixed
usual:
  ret {F} %x
}}
define internal {F} @wrap_angle({F} %x) noinline cold nounwind {{
  %sin = call {F} @llvm.sin.{f}({F} %x)
  %cos = call {F} @llvm.cos.{f}({F} %x)
  %angle = call {F} @llvm.atan2.{f}({F} %sin, {F} %cos)
  ret {F} %angle
}}
"""


class ModeSwitch(NamedTuple):
    """The code that sets a floating-point mode, and the code that restores the caller's."""

    enter: str
    leave: str


# Kernels flush denormals to zero, as XLA does.
FLUSH_DENORMALS = {
    "x86_64": ModeSwitch(
        """%mode = alloca i32
        call void @llvm.x86.sse.stmxcsr(ptr %mode)
        %saved = load i32, ptr %mode
        %flushing = or i32 %saved, 32832
        store i32 %flushing, ptr %mode
        call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
        """store i32 %saved, ptr %mode
        call void @llvm.x86.sse.ldmxcsr(ptr %mode)""",
    ),
    "aarch64": ModeSwitch(
        """%saved = call i64 @llvm.aarch64.get.fpcr()
        %flushing = or i64 %saved, 16777216
        call void @llvm.aarch64.set.fpcr(i64 %flushing)""",
        "call void @llvm.aarch64.set.fpcr(i64 %saved)",
    ),
}

# The entry point, which runs the body once for each group.
KERNEL = """
define void @kernel(ptr %ins, ptr %outs, ptr %stucks, ptr %scratch,
                    i64 %groups, i64 %in_stride, i64 %out_stride) nounwind {{
entry:
  {enter}
  br label %group
group:
  %g = phi i64 [0, %entry], [%g.next, %next]
  %in.at = mul i64 %g, %in_stride
  %out.at = mul i64 %g, %out_stride
  %in = getelementptr {I}, ptr %ins, i64 %in.at
  %out = getelementptr {I}, ptr %outs, i64 %out.at
  %stuck = getelementptr {I}, ptr %stucks, i64 %g
  {body}
  br label %next
next:
  %g.next = add i64 %g, 1
  %more = icmp ult i64 %g.next, %groups
  br i1 %more, label %group, label %exit
exit:
  {leave}
  ret void
}}
"""

# A loop that tests at the end of each trip. `test` is one of the two tests below.
LOOP = """
  br label %{n}.enter
{n}.enter:
  br label %{n}.body
{n}.body:
  %{n}.trip = phi i32 [1, %{n}.enter], [%{n}.next, %{n}.round]
  {body}
  %{n}.allowed = icmp ult i32 %{n}.trip, {trips}
  {test}
  br i1 %{n}.again, label %{n}.advance, label %{n}.done
{n}.advance:
  {latch}
  br label %{n}.round
{n}.round:
  %{n}.next = add i32 %{n}.trip, 1
  br label %{n}.body
{n}.done:
  {mark_stuck}
"""

# A branch, which is skipped unless some lane takes it.
GUARDED = """
  {load}
  %{n}.any = call i1 @llvm.vector.reduce.or.{b}({B} {guard})
  br i1 %{n}.any, label %{n}.body, label %{n}.done
{n}.body:
  {body}
  br label %{n}.done
{n}.done:
"""

COUNTED_TEST = "%{n}.again = and i1 %{n}.allowed, true"

WHILE_TEST = """
  %{n}.any = call i1 @llvm.vector.reduce.or.{b}({B} {active})
  %{n}.again = and i1 %{n}.any, %{n}.allowed
"""

# A lane that is still active after a `while` loop has reached the trip limit.
MARK_STUCK = """
  %{n}.before = load {I}, ptr %stuck, align 4
  %{n}.after = select {B} {active}, {I} splat (i32 1), {I} %{n}.before
  store {I} %{n}.after, ptr %stuck, align 4
"""
