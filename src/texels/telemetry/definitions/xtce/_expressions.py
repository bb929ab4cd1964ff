"""XTCE's conditions, sizes and calibrators, which can refer to other parameters."""

import re

from texels.telemetry.definitions._model import (
    MAX_DEGREE,
    MAX_NESTING,
    AbsoluteTime,
    Boolean,
    Calibration,
    Calibrator,
    Combination,
    Comparison,
    Condition,
    DiscreteLookup,
    DynamicValue,
    Enumeration,
    IntegerValue,
    Parameter,
    Polynomial,
    Reference,
    Spline,
    Unsupported,
)
from texels.telemetry.definitions.xtce._document import Document, Element, parse_number

OPERATORS = {
    **{operator: operator for operator in ("==", "!=", "<", "<=", ">", ">=")},
    **{"=": "==", "eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="},
}
CRITERIA = "Comparison", "ComparisonList", "BooleanExpression"
INTEGER_VALUES = "FixedValue", "DynamicValue", "DiscreteLookupList"


class ExpressionReader:
    """Reads the expressions of one packet type, and resolves their references.

    It starts with the parameters that the reader of the `parent` container has seen.
    """

    def __init__(self, document: Document, parent: "ExpressionReader | None") -> None:
        self.xml = document
        # The parameters so far by column name, and the latest column for each parameter's path.
        self.parameters: dict[str, Parameter] = dict(parent.parameters if parent else {})
        self.column_of_path: dict[str, str] = dict(parent.column_of_path if parent else {})
        self.aggregates: list[str] = []  # the paths of the aggregates that are being read

    def _path_of(self, element: Element) -> str:
        """Return the full path of the parameter, or aggregate member, that `element` names."""
        text = self.xml.text(element, "parameterRef")
        for aggregate in reversed(self.aggregates):
            if f"{aggregate}.{text}" in self.column_of_path:
                return f"{aggregate}.{text}"
        for cut in [len(text), *reversed([mark.start() for mark in re.finditer("[./]", text)])]:
            if (found := self.xml.look_up("parameter", element, text[:cut])) is not None:
                return self.xml.paths[found] + text[cut:].replace("/", ".")
        raise self.xml.error(element, f"there is no parameter {text!r}")

    def reference(self, element: Element) -> Reference:
        """Return a reference to a single value that comes earlier in the packet."""
        path, name = self._path_of(element), element.get("parameterRef")
        if path not in self.column_of_path:
            raise self.xml.error(element, f"{name} does not come earlier in the packet")
        if self.xml.integer(element, "instance", 0):
            raise self.xml.error(element, "instance: only the latest value can be referred to")
        target = self.parameters[self.column_of_path[path]]
        if not (target.text or target.binary) and (target.field.shape or not target.is_fixed):
            raise self.xml.error(element, f"{name} is an array, not one value")
        calibrated = self.xml.flag(element, "useCalibratedValue", True)
        return Reference(target.name, calibrated and target.conversion is not None)

    def numeric(self, element: Element) -> Reference:
        """Return a reference to a number. Labels, booleans and times give their raw values."""
        found = self.reference(element)
        target = self.parameters[found.name]
        if target.text or target.binary:
            raise self.xml.error(element, f"{target.name} is not a number")
        raw = isinstance(target.conversion, Enumeration | Boolean | AbsoluteTime)
        return Reference(found.name) if raw else found

    def criteria(self, enclosing: Element) -> Condition:
        """Return the AND of the match criteria inside an element."""
        parts = [self._condition(child, 0) for child in self.xml.children(enclosing, *CRITERIA)]
        return parts[0] if len(parts) == 1 else Combination(True, tuple(parts))

    def _condition(self, element: Element, depth: int) -> Condition:
        xml = self.xml
        if depth > MAX_NESTING:
            raise xml.error(element, f"conditions nest more than {MAX_NESTING} deep")
        if element.tag == "Comparison":
            operator = xml.text(element, "comparisonOperator", "==")
            return self._compare(element, operator, xml.text(element, "value"))
        if element.tag == "Condition":
            xml.children(element, "ParameterInstanceRef", "ComparisonOperator", "Value")
            operator = xml.text(xml.child(element, "ComparisonOperator"), None)
            left, right = xml.child(element, "ParameterInstanceRef"), element.find("Value")
            if right is not None:
                return self._compare(left, operator, xml.text(right, None, ""))
            if len(both := element.findall("ParameterInstanceRef")) != 2:
                raise xml.error(element, "it needs a Value or a second ParameterInstanceRef")
            return Comparison(
                self.numeric(left), self._operator(left, operator), self.numeric(both[1])
            )
        parts = xml.children(
            element, "Comparison", "Condition", "ANDedConditions", "ORedConditions"
        )
        require_all = element.tag != "ORedConditions"
        return Combination(require_all, tuple(self._condition(part, depth + 1) for part in parts))

    def _operator(self, element: Element, text: str) -> str:
        if text.lower() not in OPERATORS:
            raise self.xml.error(element, f"{text!r} is not a comparison")
        return OPERATORS[text.lower()]

    def _compare(self, element: Element, operator: str, text: str) -> Condition:
        left, operator = self.reference(element), self._operator(element, operator)
        target, number = self.parameters[left.name], parse_number(text)
        raw, conversion = Reference(left.name), target.conversion
        if target.text:
            return Comparison(raw, operator, text)
        if target.binary:
            digits = text.lower().removeprefix("0x")
            if operator in ("==", "!=") and re.fullmatch(r"([0-9a-f]{2})*", digits):
                return Comparison(raw, operator, bytes.fromhex(digits))
            raise self.xml.error(element, "binary values compare by == or != with hex digits")
        if isinstance(conversion, Enumeration) and (left.calibrated or number is None):
            ranges = [(low, high) for low, high, label in conversion.ranges if label == text]
            if ranges:
                return _label_condition(raw, operator, ranges)
        if isinstance(conversion, Boolean) and (left.calibrated or number is None):
            truths = {"true": True, "false": False, conversion.true: True, conversion.false: False}
            truth = truths.get(text, truths.get(text.lower(), None if number is None else number))
            if truth is not None and operator in ("==", "!="):
                return Comparison(raw, "!=" if bool(truth) == (operator == "==") else "==", 0)
        if number is None:
            raise self.xml.error(element, f"{text!r} is not a value of {target.name}")
        return Comparison(self.numeric(element), operator, number)

    def integer_value(self, enclosing: Element) -> IntegerValue:
        """Return the integer in an element: fixed, dynamic, a lookup list, or bare text."""
        if not len(enclosing):
            return self.xml.integer(enclosing, None)
        return self.value(self.xml.only_child(enclosing, *INTEGER_VALUES))

    def value(self, element: Element) -> IntegerValue:
        xml = self.xml
        if element.tag == "FixedValue":
            return xml.integer(element, None)
        if element.tag == "DiscreteLookupList":
            cases = xml.children(element, "DiscreteLookup")
            return DiscreteLookup(tuple((self.criteria(c), xml.integer(c, "value")) for c in cases))
        xml.children(element, "ParameterInstanceRef", "LinearAdjustment")
        source = self.numeric(xml.child(element, "ParameterInstanceRef"))
        if (line := element.find("LinearAdjustment")) is None:
            return DynamicValue(source)
        return DynamicValue(source, xml.number(line, "slope", 1), xml.number(line, "intercept", 0))

    def calibration(self, encoding: Element) -> Calibration | None:
        default, contexts = encoding.find("DefaultCalibrator"), []
        for context in encoding.iterfind("ContextCalibratorList/ContextCalibrator"):
            calibrator = self._calibrator(self.xml.child(context, "Calibrator"))
            contexts.append((self.criteria(self.xml.child(context, "ContextMatch")), calibrator))
        if default is None and not contexts:
            return None
        return Calibration(None if default is None else self._calibrator(default), tuple(contexts))

    def _calibrator(self, enclosing: Element) -> Calibrator:
        xml = self.xml
        element = xml.only_child(
            enclosing, "PolynomialCalibrator", "SplineCalibrator", "MathOperationCalibrator"
        )
        if element.tag == "PolynomialCalibrator":
            coefficients = [0.0]
            for term in xml.children(element, "Term"):
                exponent = xml.number(term, "exponent")
                if exponent not in range(MAX_DEGREE + 1):
                    return Unsupported(xml.message_at(term, f"exponents must be 0 to {MAX_DEGREE}"))
                coefficients += [0.0] * (int(exponent) + 1 - len(coefficients))
                coefficients[int(exponent)] += xml.number(term, "coefficient")
            return Polynomial(tuple(coefficients))
        if element.tag == "SplineCalibrator":
            points, order = xml.children(element, "SplinePoint"), xml.integer(element, "order", 1)
            orders = {xml.integer(point, "order", order) for point in points}
            if len(points) < 2 or orders not in ({0}, {1}):
                return Unsupported(xml.message_at(element, "it needs two points, and order 0 or 1"))
            pairs = [(xml.number(p, "raw"), xml.number(p, "calibrated")) for p in points]
            raw, calibrated = zip(*sorted(pairs, key=lambda pair: pair[0]), strict=True)
            return Spline(raw, calibrated, orders == {0}, xml.flag(element, "extrapolate", False))
        return Unsupported(xml.message_at(element, "this calibrator is not supported"))


def _label_condition(raw: Reference, operator: str, ranges: list[tuple[int, int]]) -> Condition:
    """Rewrite a comparison with a label as comparisons with the label's raw values."""
    if operator not in ("==", "!="):
        lows, highs = zip(*ranges, strict=True)
        return Comparison(raw, operator, min(lows) if operator in ("<", ">=") else max(highs))
    equal = operator == "=="
    parent, below = (">=", "<=") if equal else ("<", ">")
    parts = [
        Combination(equal, (Comparison(raw, parent, low), Comparison(raw, below, high)))
        for low, high in ranges
    ]
    return Combination(not equal, tuple(parts))
