"""Functions that compile to LLVM instructions, without importing Numba until they are compiled."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from bellmark.jit.decorators import Kernel

_Function = TypeVar("_Function", bound=Callable[..., Any])


class _Intrinsic(Kernel):
    def __init__(self, function: Callable[..., Any], define: Callable[..., Any]) -> None:
        super().__init__(function)
        self._define = define

    def __call__(self, *arguments: Any) -> Any:
        return self.py_func(*arguments)

    @cached_property
    def _numba_type_(self) -> Any:
        from numba.core.registry import cpu_target
        from numba.extending import intrinsic

        declared = intrinsic(self._define)
        cpu_target.typing_context.refresh()
        return cpu_target.typing_context.resolve_value_type(declared)


def lazy_intrinsic(define: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """Compile calls of a function as `numba.extending.intrinsic(define)`. Python runs its body."""

    def decorate(function: _Function) -> _Function:
        return cast(_Function, _Intrinsic(function, define))

    return decorate


def _define_call(typing: Any, address: Any, argument: Any) -> Any:
    from llvmlite import ir
    from numba import int64

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        function = builder.inttoptr(arguments[0], ir.FunctionType(word, [word]).as_pointer())
        return builder.call(function, arguments[1:])

    return int64(int64, int64), generate


@lazy_intrinsic(_define_call)
def call_address(address: int, argument: int) -> int:
    """Call the C function `int64 f(int64)` at an address."""
    import ctypes

    return int(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(address)(argument))


def _define_variable(typing: Any, number: Any) -> Any:
    from numba import int64

    return int64(int64), lambda context, builder, signature, arguments: arguments[0]


@lazy_intrinsic(_define_variable)
def variable(number: int) -> int:
    """Hide that a number is a constant. Numba compiles a function again for each constant given."""
    return number
