"""One model as C: its file as constant data, its memory as a static block, and a program that runs it."""

from __future__ import annotations

from collections.abc import Iterator

from micrort import engine
from micrort.export.c_text import literal_lines
from micrort.export.folder import Files
from micrort.export.library import engine_files, filled
from micrort.export.model import ExportedModel
from micrort.ir.dim import round_up

EXAMPLES = ("main.c", "CMakeLists.txt")  # which users may make their own


def model_files(model: ExportedModel) -> Files:
    name = model.name
    openmp = filled("openmp.cmake", name=name) if model.threads > 1 else ""
    return {
        **engine_files("micrort/"),
        f"{name}.h": [_header(model)],
        f"{name}_options.h": [_options(model)],
        f"{name}.c": [_source(model)],
        f"{name}_data.c": _data(model),
        f"{name}_kernels.c": [_filled(model, "kernels.c", source="kernels.c")],
        f"{name}_dot_kernels.c": [_filled(model, "kernels.c", source="dot_kernels.c")],
        "main.c": [_main(model)],
        "CMakeLists.txt": [_filled(model, "model.cmake", openmp=openmp)],
    }


def _filled(model: ExportedModel, template: str, **fields: object) -> str:
    parameters = ", ".join([*(own.declaration for own in model.buffers), "micrort_error *error"])
    return filled(template, name=model.name, NAME=model.name.upper(), parameters=parameters, **fields)


def _data(model: ExportedModel) -> Iterator[str]:
    yield _filled(model, "data.c")
    shared = model.file
    if model.lean_file is not model.file:  # They end in the same weights.
        weight_bytes = round_up(model.weights.size, engine.ALIGNMENT)
        for condition, file in (("#if MICRORT_LEAN\n", model.lean_file), ("#else\n", model.file)):
            yield condition
            yield from literal_lines(file[: file.size - weight_bytes].data)
        yield "#endif\n"
        shared = model.file[model.file.size - weight_bytes :]
    yield from literal_lines(shared.data)
    yield ";\n"


def _header(model: ExportedModel) -> str:
    definitions = "\n\n".join("\n".join(own.definitions()) for own in model.inputs + model.outputs)
    result = _filled(model, "result.h") if model.has_flow else ""
    return _filled(model, "model.h", definitions=definitions, result=result)


def _options(model: ExportedModel) -> str:
    kinds, layouts, are_basic = model.kernels
    return _filled(
        model,
        "options.h",
        kinds=hex(kinds),
        layouts=hex(layouts),
        basic=int(are_basic),
        trusted=int(not model.has_flow),
    )


def _source(model: ExportedModel) -> str:
    lean_model_bytes, lean_context_bytes = model.lean_needs(model.lean_file)
    return _filled(
        model,
        "model.c",
        file_bytes=model.file.size,
        lean_file_bytes=model.lean_file.size,
        lean_model_bytes=lean_model_bytes,
        lean_context_bytes=lean_context_bytes,
        lean_threads=model.threads if model.has_flow else 1,
        threads=model.threads,
        model_bytes=model.model_bytes,
        least_context_bytes=model.least_context_bytes,
        context_bytes=model.context_bytes,
        inputs=", ".join([own.buffer for own in model.inputs] or ["{NULL, 0}"]),
        outputs=", ".join([own.buffer for own in model.outputs] or ["{NULL, 0}"]),
        input_count=len(model.inputs),
        output_count=len(model.outputs),
        result=_filled(model, "result.c") if model.has_flow else "",
    )


def _main(model: ExportedModel) -> str:
    buffers = [
        f"static {own.element} {own.identifier}[{own.macro}_COUNT + !{own.macro}_COUNT];" for own in model.buffers
    ]
    return _filled(
        model,
        "main.c",
        buffers="\n".join(buffers),
        reads="".join(f"\n    count += fread({own.identifier}, 1, {own.bytes}, stdin);" for own in model.inputs),
        input_bytes=sum(own.bytes for own in model.inputs),
        arguments=", ".join([*(own.identifier for own in model.buffers), "&error"]),
        writes="".join(f"\n    {line}" for line in _writes(model)),
    )


def _writes(model: ExportedModel) -> Iterator[str]:
    if not all(own.is_fixed for own in model.outputs):
        yield from ("micrort_tensor_info info = {.size = sizeof info};", "const void *data;")
    for own in model.outputs:
        if own.is_fixed:
            yield f"fwrite({own.identifier}, 1, {own.bytes}, stdout);"
        else:
            yield f"if (!{model.name}_result({own.macro}_INDEX, &info, &data)) fwrite(data, 1, info.bytes, stdout);"
