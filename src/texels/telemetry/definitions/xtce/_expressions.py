"""XTCE's conditions, sizes and calibrators: the parts that refer to other parameters."""

import re

from texels.telemetry.definitions._model import (
    MOST_DEGREE,
    MOST_NESTING,
    Amount,
    Calibration,
    Combination,
    Comparison,
    Condition,
    Curve,
    Enumeration,
    Flag,
    Instant,
    Linear,
    Lookup,
    Parameter,
    Polynomial,
    Reference,
    Spline,
    Unsupported,
)
from texels.telemetry.definitions.xtce._document import Document, Element, parse_number

SYMBOLS = {
    **{symbol: symbol for symbol in ("==", "!=", "<", "<=", ">", ">=")},
    **{"=": "==", "eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="},
}
CRITERIA = "Comparison", "ComparisonList", "BooleanExpression"
AMOUNTS = "FixedValue", "DynamicValue", "DiscreteLookupList"


class Logic:
    """Reads elements for one kind of packet. It goes on from where the one `above` stopped."""

    def __init__(self, document: Document, above: "Logic | None") -> None:
        self.xml = document
        self.earlier: dict[str, Parameter] = dict(above.earlier if above else {})  # by column
        self.latest: dict[str, str] = dict(above.latest if above else {})  # a path's column
        self.aggregates: list[str] = []  # the paths of those being read, whose members may be named

    def _key(self, element: Element) -> str:
        """The path of a parameter or of an aggregate's member, after a dot or a slash."""
        text = self.xml.text(element, "parameterRef")
        for aggregate in reversed(self.aggregates):
            if f"{aggregate}.{text}" in self.latest:
                return f"{aggregate}.{text}"
        for cut in [len(text), *reversed([mark.start() for mark in re.finditer("[./]", text)])]:
            if (found := self.xml.look_up("parameter", element, text[:cut])) is not None:
                return self.xml.paths[found] + text[cut:].replace("/", ".")
        raise self.xml.fault(element, f"there is no parameter {text!r}")

    def reference(self, element: Element) -> Reference:
        key, name = self._key(element), element.get("parameterRef")
        if key not in self.latest:
            raise self.xml.fault(element, f"{name} does not come earlier in the packet")
        if self.xml.integer(element, "instance", 0):
            raise self.xml.fault(element, "instance: only the latest value can be referred to")
        target = self.earlier[self.latest[key]]
        if not (target.text or target.binary) and (target.field.shape or not target.plain):
            raise self.xml.fault(element, f"{name} is an array, not one value")
        calibrated = self.xml.flag(element, "useCalibratedValue", True)
        return Reference(target.name, calibrated and target.meaning is not None)

    def numeric(self, element: Element) -> Reference:
        """A reference to a number. Labels, flags and times count as their raw values."""
        found = self.reference(element)
        target = self.earlier[found.name]
        if target.text or target.binary:
            raise self.xml.fault(element, f"{target.name} is not a number")
        raw = isinstance(target.meaning, Enumeration | Flag | Instant)
        return Reference(found.name) if raw else found

    def criteria(self, holder: Element) -> Condition:
        parts = [self._condition(child, 0) for child in self.xml.children(holder, *CRITERIA)]
        return parts[0] if len(parts) == 1 else Combination(True, tuple(parts))

    def _condition(self, element: Element, depth: int) -> Condition:
        xml = self.xml
        if depth > MOST_NESTING:
            raise xml.fault(element, f"conditions nest more than {MOST_NESTING} deep")
        if element.tag == "Comparison":
            symbol = xml.text(element, "comparisonOperator", "==")
            return self._compare(element, symbol, xml.text(element, "value"))
        if element.tag == "Condition":
            xml.children(element, "ParameterInstanceRef", "ComparisonOperator", "Value")
            symbol = xml.text(xml.child(element, "ComparisonOperator"), None)
            left, right = xml.child(element, "ParameterInstanceRef"), element.find("Value")
            if right is not None:
                return self._compare(left, symbol, xml.text(right, None, ""))
            if len(both := element.findall("ParameterInstanceRef")) != 2:
                raise xml.fault(element, "it needs a Value or a second ParameterInstanceRef")
            return Comparison(self.numeric(left), self._symbol(left, symbol), self.numeric(both[1]))
        parts = xml.children(
            element, "Comparison", "Condition", "ANDedConditions", "ORedConditions"
        )
        every = element.tag != "ORedConditions"
        return Combination(every, tuple(self._condition(part, depth + 1) for part in parts))

    def _symbol(self, element: Element, text: str) -> str:
        if text.lower() not in SYMBOLS:
            raise self.xml.fault(element, f"{text!r} is not a comparison")
        return SYMBOLS[text.lower()]

    def _compare(self, element: Element, symbol: str, text: str) -> Condition:
        left, symbol = self.reference(element), self._symbol(element, symbol)
        target, number = self.earlier[left.name], parse_number(text)
        raw, meaning = Reference(left.name), target.meaning
        if target.text:
            return Comparison(raw, symbol, text)
        if target.binary:
            digits = text.lower().removeprefix("0x")
            if symbol in ("==", "!=") and re.fullmatch(r"([0-9a-f]{2})*", digits):
                return Comparison(raw, symbol, bytes.fromhex(digits))
            raise self.xml.fault(element, "binary values compare by == or != with hex digits")
        if isinstance(meaning, Enumeration) and (left.calibrated or number is None):
            ranges = [(low, high) for low, high, label in meaning.ranges if label == text]
            if ranges:
                return _among(raw, symbol, ranges)
        if isinstance(meaning, Flag) and (left.calibrated or number is None):
            truths = {"true": True, "false": False, meaning.true: True, meaning.false: False}
            truth = truths.get(text, truths.get(text.lower(), None if number is None else number))
            if truth is not None and symbol in ("==", "!="):
                return Comparison(raw, "!=" if bool(truth) == (symbol == "==") else "==", 0)
        if number is None:
            raise self.xml.fault(element, f"{text!r} is not a value of {target.name}")
        return Comparison(self.numeric(element), symbol, number)

    def amount(self, holder: Element) -> Amount:
        """The number that an element holds, in any of XTCE's three ways or as bare text."""
        if not len(holder):
            return self.xml.integer(holder, None)
        return self.value(self.xml.only_child(holder, *AMOUNTS))

    def value(self, element: Element) -> Amount:
        xml = self.xml
        if element.tag == "FixedValue":
            return xml.integer(element, None)
        if element.tag == "DiscreteLookupList":
            cases = xml.children(element, "DiscreteLookup")
            return Lookup(tuple((self.criteria(c), xml.integer(c, "value")) for c in cases))
        xml.children(element, "ParameterInstanceRef", "LinearAdjustment")
        source = self.numeric(xml.child(element, "ParameterInstanceRef"))
        if (line := element.find("LinearAdjustment")) is None:
            return Linear(source)
        return Linear(source, xml.number(line, "slope", 1), xml.number(line, "intercept", 0))

    def calibration(self, encoding: Element) -> Calibration | None:
        default, contexts = encoding.find("DefaultCalibrator"), []
        for context in encoding.iterfind("ContextCalibratorList/ContextCalibrator"):
            curve = self._curve(self.xml.child(context, "Calibrator"))
            contexts.append((self.criteria(self.xml.child(context, "ContextMatch")), curve))
        if default is None and not contexts:
            return None
        return Calibration(None if default is None else self._curve(default), tuple(contexts))

    def _curve(self, holder: Element) -> Curve:
        xml = self.xml
        element = xml.only_child(
            holder, "PolynomialCalibrator", "SplineCalibrator", "MathOperationCalibrator"
        )
        if element.tag == "PolynomialCalibrator":
            coefficients = [0.0]
            for term in xml.children(element, "Term"):
                exponent = xml.number(term, "exponent")
                if exponent not in range(MOST_DEGREE + 1):
                    return Unsupported(xml.say(term, f"exponents must be 0 to {MOST_DEGREE}"))
                coefficients += [0.0] * (int(exponent) + 1 - len(coefficients))
                coefficients[int(exponent)] += xml.number(term, "coefficient")
            return Polynomial(tuple(coefficients))
        if element.tag == "SplineCalibrator":
            points, order = xml.children(element, "SplinePoint"), xml.integer(element, "order", 1)
            orders = {xml.integer(point, "order", order) for point in points}
            if len(points) < 2 or orders not in ({0}, {1}):
                return Unsupported(xml.say(element, "it needs two points, and order 0 or 1"))
            pairs = [(xml.number(p, "raw"), xml.number(p, "calibrated")) for p in points]
            raw, calibrated = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
            return Spline(raw, calibrated, orders == {0}, xml.flag(element, "extrapolate", False))
        return Unsupported(xml.say(element, "this calibrator is not supported"))


def _among(raw: Reference, symbol: str, ranges: list[tuple[int, int]]) -> Condition:
    """A comparison with a label, as comparisons with the values that bear it."""
    if symbol not in ("==", "!="):
        lows, highs = zip(*ranges, strict=True)
        return Comparison(raw, symbol, min(lows) if symbol in ("<", ">=") else max(highs))
    equal = symbol == "=="
    above, below = (">=", "<=") if equal else ("<", ">")
    parts = [
        Combination(equal, (Comparison(raw, above, low), Comparison(raw, below, high)))
        for low, high in ranges
    ]
    return Combination(not equal, tuple(parts))
