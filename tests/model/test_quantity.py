import math
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from subsched.model.errors import InvalidInput
from subsched.model.quantity import format_quantity, parse_quantity, readable_quantity

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=300)
FACTORS = (
    {"": 1, "e2": 100, "E-2": Fraction(1, 100)}
    | {suffix: Fraction(1000) ** (power - 3) for power, suffix in enumerate("num kMGTPE") if suffix != " "}
    | {f"{suffix}i": 1024 ** (power + 1) for power, suffix in enumerate("KMGTPE")}
)


@pytest.mark.parametrize(
    ("resource", "written", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", "0.5", 500),
        ("cpu", 0.1, 100),
        ("cpu", 2, 2000),
        ("cpu", "1.001", 1001),
        ("cpu", "+.25", 250),
        ("cpu", "-0", 0),
        ("memory", "128Mi", 128 << 20),
        ("memory", "1.5Gi", 3 << 29),
        ("memory", "1G", 10**9),
        ("memory", "1e3", 1000),
        ("memory", "1E", 10**18),
        ("memory", "1E3", 1000),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", str(2**63 - 1), 2**63 - 1),
        ("memory", "0e999999999999", 0),
    ],
)
def test_parses_exactly(resource, written, amount):
    assert parse_quantity(resource, written) == amount


@pytest.mark.parametrize(("written", "up", "down"), [("1500u", 2, 1), ("1n", 1, 0), ("1e-999999999999", 1, 0)])
def test_requests_round_up_and_capacity_down(written, up, down):
    assert (parse_quantity("cpu", written), parse_quantity("cpu", written, round_up=False)) == (up, down)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        *((text, "not a quantity") for text in ("", ".", "Mi", "1K", "1 Gi", "1GB", "1,5", "1e", "1e3Mi", "nan", "٣")),
        (True, "not a quantity"),
        ("-1", "negative"),
        ("8Ei", r"2\^63"),
        ("1e999999999999", r"2\^63"),
        ("9" * 100_000, "64 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refuses_with_the_cause(written, cause):
    with pytest.raises(InvalidInput, match=cause):
        parse_quantity("memory", written)


def test_the_limit_counts_base_units():
    with pytest.raises(InvalidInput, match=r"2\^63"):
        parse_quantity("cpu", 2**63 // 1000 + 1)


@pytest.mark.parametrize(
    ("resource", "amount", "text"),
    [
        ("cpu", 500, "500m"),
        ("cpu", 2000, "2"),
        ("cpu", 0, "0"),
        ("memory", 0, "0"),
        ("memory", 128 << 20, "128Mi"),
        ("memory", 1000 << 20, "1000Mi"),
        ("memory", 10**9, "1G"),
        ("memory", 1025, "1025"),
        ("nvidia.com/gpu", 1024, "1024"),
    ],
)
def test_formats(resource, amount, text):
    assert format_quantity(resource, amount) == text


@seeded
@given(st.sampled_from(["cpu", "memory", "pods"]), st.integers(0, 2**63 - 1), st.integers(0, 62))
def test_formatting_round_trips(resource, amount, zero_bits):
    amount = amount >> zero_bits << zero_bits
    assert parse_quantity(resource, format_quantity(resource, amount)) == amount


@seeded
@given(st.integers(0, 10**20), st.text("0123456789", min_size=1, max_size=12), st.sampled_from(list(FACTORS)))
def test_agrees_with_rational_arithmetic(whole, fraction, suffix):
    exact = Fraction(f"{whole}.{fraction}") * FACTORS[suffix] * 1000
    written = f"{whole}.{fraction}{suffix}"
    if math.ceil(exact) >= 2**63:
        with pytest.raises(InvalidInput):
            parse_quantity("cpu", written)
    else:
        assert parse_quantity("cpu", written) == math.ceil(exact)
        assert parse_quantity("cpu", written, round_up=False) == math.floor(exact)


@seeded
@given(st.text("0123456789.+-eEimKG \n") | st.text() | st.floats() | st.integers())
def test_anything_is_an_amount_or_is_refused(written):
    try:
        assert 0 <= parse_quantity("cpu", written) < 2**63
    except InvalidInput as error:
        assert str(error).isprintable()


@pytest.mark.parametrize(
    ("resource", "amount", "down", "up"),
    [
        ("cpu", 338_500, "338.5", "338.5"),
        ("cpu", 1, "0.001", "0.001"),
        ("cpu", 100_000, "100", "100"),
        ("cpu", -250, "-0.25", "-0.25"),
        ("memory", 0, "0", "0"),
        ("memory", 2 * 10**9, "2G", "2G"),
        ("memory", 1536 << 20, "1.5Gi", "1.5Gi"),
        ("memory", (100 << 30) + 1, "100Gi", "100.01Gi"),
        ("memory", 1023, "1.02k", "1.03k"),
        ("example.com/gpu", 12345, "12345", "12345"),
    ],
)
def test_amounts_for_a_person_are_short_and_round_the_way_that_is_asked(resource, amount, down, up):
    assert (readable_quantity(resource, amount), readable_quantity(resource, amount, round_up=True)) == (down, up)
