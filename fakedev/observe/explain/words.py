"""Values, calls and events in words. The result may hold any character: the terminal and the page each make it safe."""

import errno
import mmap
import os
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any

from fakedev.observe.explain.model import Call, Step

_HEX = frozenset({"bus", "user", "kernel", "offset", "address", "flags", "bits", "arg", "request"})
_HEX_IF_LARGE = ("_address", "_flags", "da", "source", "destination")
"""Ends of names. NVDLA's small "addresses" are positions in a list, which are decimal everywhere."""
_LISTED = 16
_FLAGS = MappingProxyType(
    {
        ("mmap", "prot"): {"PROT_READ": mmap.PROT_READ, "PROT_WRITE": mmap.PROT_WRITE, "PROT_EXEC": mmap.PROT_EXEC},
        ("mmap", "flags"): {"MAP_SHARED": mmap.MAP_SHARED, "MAP_PRIVATE": mmap.MAP_PRIVATE},
    }
)
_MODES = ("O_RDONLY", "O_WRONLY", "O_RDWR", "O_ACCMODE")
_SYNC = ("0", "READ", "WRITE", "RW")

VERBS = MappingProxyType(
    {
        "OP_PROGRAMMED": "is programmed",
        "OP_ENABLED": "is enabled",
        "OP_COMPLETED": "is complete",
        "CDMA_WT_DONE": "has fetched its weights",
        "CDMA_DT_DONE": "has fetched its input",
    }
)

_SENTENCES = MappingProxyType(
    {
        "fd_install": "{file} becomes the program's fd {fd}",
        "dma_alloc": "{buffer} is allocated: {size:,} bytes from the {pool} pool",
        "dma_free": "{buffer} is freed",
        "dma_map": "{buffer} gets bus address {bus:#x} on {device}",
        "dma_unmap": "{buffer} loses its bus address on {device}",
        "drm_gem_handle_create": "{buffer} gets handle {handle} in {file}",
        "drm_gem_handle_delete": "{buffer} loses handle {handle} in {file}",
        "drm_gem_create_mmap_offset": "{buffer} gets mmap offset {offset:#x}",
        "dma_buf_export": "{buffer} is exported as {dmabuf}",
        "dma_buf_set_name": '{buffer} is named "{name}"',
        "dma_buf_vmap": "{buffer} gets kernel address {kernel:#x}",
        "dma_buf_vunmap": "{buffer} loses its kernel address",
        "user_map": "{buffer} is mapped at user address {user:#x} in pid {pid}",
        "user_unmap": "{buffer} is no longer mapped at {user:#x}",
        "dla_get_dma_address": "address {index} -> fd {fd} -> {dmabuf} -> {buffer} -> bus {bus:#x}",
        "dla_data_access": "address {index} -> fd {fd} -> {dmabuf} -> {buffer} -> kernel {kernel:#x}, {size:,} bytes",
        "dma_fence_wait": "waits for fence {fence}",
        "elcore_job_enqueue": "{name} joins the {queue} queue as {instance}",
        "elcore_job_schedule": "{core} takes {instance}",
        "elcore_job_state": "{instance} is now in the state {state}",
        "elcore_core_start": "{core} starts {name} at {address:#x}",
        "elcore_syscall": "{instance} has the system call {call} made, which gives {result}",
        "elcore_job_done": "{name} is done, with error={error}",
        "elcore_mmu_map": "{buffer} gets DSP address {address:#x} in {job}",
        "elcore_cache_flush": "{buffer}: the CPU's cache is flushed, {size:,} bytes from {offset}",
        "elcore_cache_invalidate": "{buffer}: the CPU's cache is invalidated, {size:,} bytes from {offset}",
        "rproc_state": "{device} is now {state}",
        "rpmsg_send": "a message of {size:,} bytes goes from endpoint {src} to the DSP's {dst}",
        "rpmsg_recv": "a message of {size:,} bytes comes from the DSP's {src} to endpoint {dst}",
        "c7x_kernel_start": "the DSP starts {kernel}",
        "c7x_call_done": "the DSP has done call {src}:{sequence}, with status={status}",
        "printk": "log: {message}",
        "fault": "fault {point} fires: {detail}",
        "finding": "finding {kind}: {message}",
    }
)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: int) -> str:
    for unit, shift in ("GiB", 30), ("MiB", 20), ("KiB", 10):
        if number >> shift:
            return f"{round(number / (1 << shift), 1):g} {unit}"
    return f"{number} B"


def listed(things: Iterable[object], most: int = 4) -> str:
    """ "a, b and c", cut short if there are many."""
    names = list(map(str, things))
    if len(names) > most:
        names[most - 1 :] = [f"{len(names) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def value(name: str, it: Any) -> str:
    if isinstance(it, dict):
        return f"{{{pairs(it)}}}"
    if isinstance(it, list):
        return f"[{', '.join([*(value(name, each) for each in it[:_LISTED]), *['...'] * (len(it) > _LISTED)])}]"
    if type(it) is int and (
        it >> 32 > 0 or (name in _HEX and it > 9) or (it >> 16 > 0 and name.endswith(_HEX_IF_LARGE))
    ):
        return hex(it)
    return f'"{it}"' if isinstance(it, str) and not it.replace("#", "_").isidentifier() else str(it)


def pairs(fields: Mapping[str, Any], separator: str = ", ") -> str:
    shown = ((name, it) for name, it in fields.items() if not is_padding(name, it))
    return separator.join(f"{name}={value(name, it)}" for name, it in shown)


def is_padding(name: str, it: Any) -> bool:
    return name.rstrip("0123456789") in ("pad", "reserved", "reserved_b") and not (any(it) if type(it) is list else it)


def short_name(call: Call) -> str:
    """Such as NVDLA_SUBMIT, or mmap."""
    return call.request.removeprefix("DRM_IOCTL_") or call.name


def signature(call: Call) -> str:
    """As strace has it, with the kernel's name for the open file in place of an fd."""
    arguments = [call.file] * bool(call.file)
    if call.request:
        arguments += [call.request, _ioctl_argument(call)]
    else:
        arguments += [_argument(call.name, name, it) for name, it in call.arguments.items()]
    return f"{call.name}({', '.join(arguments)})"


def outcome(call: Call) -> str:
    if call.error:
        number = getattr(errno, call.error, None)
        return f"= -1 {call.error}" + (f" ({os.strerror(number)})" if isinstance(number, int) else "")
    changed = {}
    if isinstance(call.answer, dict) and isinstance(call.argument, dict):
        changed = {name: it for name, it in call.answer.items() if call.argument.get(name) != it}
    return "= ?" if call.result is None else f"= {call.result}" + f" {{{pairs(changed)}}}" * bool(changed)


def _ioctl_argument(call: Call) -> str:
    if (
        call.request == "DMA_BUF_IOCTL_SYNC"
        and isinstance(call.argument, dict)
        and (flags := call.argument["flags"]) < 8
    ):
        return f"{{flags={'END' if flags & 4 else 'START'}|{_SYNC[flags & 3]}}}"
    return value("arg", call.argument)


def _argument(call: str, name: str, it: Any) -> str:
    if (call, name) == ("open", "flags"):
        return _MODES[it & os.O_ACCMODE] + "|O_NONBLOCK" * bool(it & os.O_NONBLOCK)
    if known := _FLAGS.get((call, name)):
        rest = it & ~sum(known.values())
        return "|".join([*(flag for flag, bit in known.items() if it & bit), *[hex(rest)] * bool(rest)]) or "0"
    return value(name, it) if name == "path" else f"{name}={value(name, it)}"


def place(step: Step) -> str:
    """The buffer that a bus address lies in."""
    return f"{step.buffer}{f'+{step.offset:#x}' if step.offset else ''}" if step.buffer else ""


def register(fields: Mapping[str, Any]) -> str:
    return f"{fields['unit']}.{fields['register']}"


def sentence(step: Step) -> str:
    """Any event but the start and end of a call. One that we do not know is given as its name and fields."""
    event = step.event
    fields = event.fields
    try:
        if template := _SENTENCES.get(event.name):
            return template.format_map(fields)
        if told := _of_the_kernel(step) or _of_the_scheduler(step) or _of_the_hardware(step):
            return told
    except (KeyError, ValueError, TypeError):
        pass  # another device's event of the same name
    return f"{event.name} {pairs(fields, ' ')}".rstrip()


def _of_the_kernel(step: Step) -> str | None:
    fields = step.event.fields
    match step.event.name:
        case "enter":
            return f"{fields['function']}()"
        case "leave":
            return f"{fields['function']} fails with {fields.get('error') or fields['exception']}"
        case "kref":
            return (
                f"{'get' if fields['change'] > 0 else 'put'} {fields['object']}: {count(fields['count'], 'reference')}"
            )
        case "dma_buf_cpu_access":
            edge = "begins" if fields["begin"] else "ends"
            return f"{fields['buffer']}: CPU {'write' if fields['write'] else 'read'} access {edge}"
        case "dma_fence_signal":
            return f"fence {fields['fence']} signals" + (f" {fields['error']}" if fields["errno"] else "")
    return None


def _of_the_scheduler(step: Step) -> str | None:
    fields, subject = step.event.fields, listed(step.operations)
    task = f"task {step.task.number}" if step.task else "the task"
    match step.event.name:
        case "dla_task_start":
            return f"{task} starts: {count(fields['operations'], 'operation')} on {fields['config']}"
        case "dla_task_end":
            return f"{task} fails with {fields['error']}" if fields["errno"] else f"{task} is done"
        case "dla_operation":
            return f"{subject} is to wait for {count(fields['dependency_count'], 'event')}"
        case "dla_get_free_group":
            return f"{subject} gets register group {fields['group']}"
        case "dla_event":
            return f"{subject} {VERBS[fields['event']]}"
    return None


def _of_the_hardware(step: Step) -> str | None:
    fields = step.event.fields
    match step.event.name:
        case "dla_reg_write" | "dla_reg_read":
            verb = step.event.name.removeprefix("dla_reg_")
            return f"{verb} {register(fields)} = {fields['value']:#x}  {_register_fields(step)}".rstrip()
        case "nvdla_run":
            running = (f"op {its['op']} ({its['processor'].lower()})" for its in fields["operations"])
            return f"hardware runs {' + '.join(map(str, step.operations or running))}"
        case "dma_read" | "dma_write":
            verb = "reads" if step.event.name == "dma_read" else "writes"
            where = f"bus {fields['bus']:#x}" + f", in {place(step)}" * bool(step.buffer)
            return f"DMA {verb} the {fields['what']} of op {fields['op']}: {fields['size']:,} bytes at {where}"
        case "irq":
            return f"interrupt {fields['bits']:#x}: {interrupt_sources(fields)}" + " (masked)" * bool(fields["masked"])
    return None


def interrupt_sources(fields: Mapping[str, Any]) -> str:
    return " ".join(source.replace("_done_status", "") for source in fields["sources"])


def _register_fields(step: Step) -> str:
    fields = step.event.fields
    if step.buffer:
        return f"-> {place(step)}"
    decoded = fields["fields"]
    if list(decoded.values()) == [fields["value"]]:
        return f"({fields['value']})" if fields["value"] > 9 else ""
    return pairs({name: it for name, it in decoded.items() if it or len(decoded) <= 4}, " ")
