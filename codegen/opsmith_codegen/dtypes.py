"""The dtypes, and their groups."""

FLOATING = ("float16", "bfloat16", "float32", "float64")
INDEX = ("int32", "int64")
INTEGER = ("uint8", "int8", *INDEX)
DTYPES = ("bool", *INTEGER, *FLOATING)

GROUPS = {"floating": FLOATING, "index": INDEX, "numeric": INDEX + FLOATING, "any": DTYPES}

INTEGER_RANGE = {
    "uint8": range(2**8),
    "int8": range(-(2**7), 2**7),
    "int32": range(-(2**31), 2**31),
    "int64": range(-(2**63), 2**63),
}


def accumulator(dtype: str) -> str:
    """The dtype that values of `dtype` are computed in."""
    return "float32" if dtype in ("float16", "bfloat16") else dtype


def describe(dtypes: tuple[str, ...]) -> str:
    """The name of their group, or else all of them."""
    return next((name for name, group in GROUPS.items() if group == dtypes), ", ".join(dtypes))
