"""XTCE's conditions, sizes and calibrators, which can refer to other parameters."""

import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from texels.telemetry.definitions._math import check_steps
from texels.telemetry.definitions._model import (
    MAX_DEGREE,
    MAX_NESTING,
    THIS,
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
    MathOperation,
    Parameter,
    Polynomial,
    Reference,
    Spline,
    Unsupported,
)
from texels.telemetry.definitions.xtce._document import Document, Element, parse_number
from texels.timestamps import clock_of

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
        # The parameters so far by column name, and the columns of each path, the latest first.
        self.parameters: dict[str, Parameter] = dict(parent.parameters if parent else {})
        self.columns_of_path: dict[str, tuple[str, ...]] = dict(
            parent.columns_of_path if parent else {}
        )
        self.aggregates: list[str] = []  # the paths of the aggregates that are being read

    def remote_parameter(
        self, element: Element, owner: Element, path: str
    ) -> tuple[Parameter, str | None]:
        """Return a parameter that is not in the packet so far, and its initial value if it has one.

        It is the `owner` or one of its members, and `element` refers to it.
        """
        raise NotImplementedError

    def _path_of(self, element: Element, text: str) -> tuple[Element, str]:
        """Return the parameter that `text` names, and the full path of it or of its member."""
        for aggregate in reversed(self.aggregates):
            if f"{aggregate}.{text}" in self.columns_of_path:
                return None, f"{aggregate}.{text}"
        for cut in [len(text), *reversed([mark.start() for mark in re.finditer("[./]", text)])]:
            if (found := self.xml.look_up("parameter", element, text[:cut])) is not None:
                return found, self.xml.paths[found] + text[cut:].replace("/", ".")
        raise self.xml.error(element, f"there is no parameter {text!r}")

    def reference(self, element: Element) -> tuple[Reference, Parameter]:
        """Return a reference to a single value, and the parameter that holds it."""
        xml, name = self.xml, self.xml.text(element, "parameterRef")
        stem = re.sub(r"(\[\d{1,9}\])+$", "", name)
        owner, path = self._path_of(element, stem)
        if xml.integer(element, "instance", 0):
            raise xml.error(element, "instance: only the latest value can be referred to")
        if columns := self.columns_of_path.get(path):
            found, target = (
                Reference(columns[0], alternatives=columns[1:]),
                self.parameters[columns[0]],
            )
        else:
            target, initial = self.remote_parameter(element, owner, path)
            found = Reference(path, remote=True, initial=_initial_value(target, initial))
            if initial is not None and found.initial is None:
                raise xml.error(element, f"{initial!r} is not a value of {name}")
        if indices := [int(digits) for digits in re.findall(r"\d+", name[len(stem) :])]:
            found = replace(found, element=self._element(element, target, indices))
        elif target.field.shape or not (target.is_fixed or target.text or target.binary):
            raise xml.error(element, f"{name} is an array, not one value")
        calibrated = xml.flag(element, "useCalibratedValue", True)
        return replace(found, calibrated=calibrated and target.conversion is not None), target

    def _element(self, element: Element, target: Parameter, indices: list[int]) -> int:
        shape = target.field.shape
        if target.count is not None and not target.text and len(indices) == 1:
            return indices[0]
        if len(indices) != len(shape) or any(k >= n for k, n in zip(indices, shape, strict=True)):
            raise self.xml.error(element, f"{target.name} has no element {indices}")
        return int(np.ravel_multi_index(indices, shape))

    def numeric(self, element: Element) -> Reference:
        """Return a reference to a number. Labels, booleans and times give their raw values."""
        found, target = self.reference(element)
        if target.text or target.binary:
            raise self.xml.error(element, f"{target.name} is not a number")
        if isinstance(target.conversion, Enumeration | Boolean | AbsoluteTime):
            return replace(found, calibrated=False)
        # The initial value of a calibrated parameter says nothing of its raw value.
        return found if found.calibrated or not target.conversion else replace(found, initial=None)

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
            return self._compare(
                element, operator, element.get("value") or xml.text(element, "value")
            )
        if element.tag == "Condition":
            xml.children(element, "ParameterInstanceRef", "ComparisonOperator", "Value")
            operator = xml.text(xml.child(element, "ComparisonOperator"), None)
            left, right = xml.child(element, "ParameterInstanceRef"), element.find("Value")
            if right is not None:
                return self._compare(left, operator, right.text or "")
            if len(both := element.findall("ParameterInstanceRef")) != 2:
                raise xml.error(element, "it needs a Value or a second ParameterInstanceRef")
            return self._compare_parameters(left, self._operator(left, operator), both[1])
        parts = xml.children(
            element, "Comparison", "Condition", "ANDedConditions", "ORedConditions"
        )
        require_all = element.tag != "ORedConditions"
        return Combination(require_all, tuple(self._condition(part, depth + 1) for part in parts))

    def _operator(self, element: Element, text: str) -> str:
        if text.lower() not in OPERATORS:
            raise self.xml.error(element, f"{text!r} is not a comparison")
        return OPERATORS[text.lower()]

    def _compare_parameters(self, left: Element, operator: str, right: Element) -> Condition:
        """Compare two parameters. Two enumerations are equal if their labels are."""
        (a, first), (b, second) = self.reference(left), self.reference(right)
        if operator in ("==", "!=") and a.calibrated and b.calibrated:
            kinds = first.conversion, second.conversion
            if isinstance(kinds[0], Enumeration) and isinstance(kinds[1], Enumeration):
                cases = (
                    Combination(True, tuple(self._compare(e, "==", label) for e in (left, right)))
                    for label in kinds[0].labels
                    if label in kinds[1].labels
                )
                return Combination(False, tuple(cases), negated=operator == "!=")
        if all(isinstance(p.conversion, AbsoluteTime) for p in (first, second)):
            return Comparison(a, operator, b)
        return Comparison(self.numeric(left), operator, self.numeric(right))

    def _compare(self, element: Element, operator: str, given: str) -> Condition:
        (left, target), operator = self.reference(element), self._operator(element, operator)
        raw, conversion, text = replace(left, calibrated=False), target.conversion, given.strip()
        number = parse_number(text)
        if target.text:
            return Comparison(raw, operator, given.strip() if "\n" in given else given)
        if isinstance(conversion, AbsoluteTime) and number is None:
            with suppress(ValueError):
                return Comparison(
                    replace(left, calibrated=True), operator, clock_of(text, "utc").epoch
                )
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
            values = [(self.criteria(case), xml.integer(case, "value")) for case in cases]
            if element.get("defaultValue") is not None:
                values.append((Combination(True, ()), xml.integer(element, "defaultValue")))
            return DiscreteLookup(tuple(values))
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
        return self.math_operation(element, "ThisParameterOperand")

    def math_operation(self, element: Element, *others: str) -> MathOperation:
        """Read a formula. `others` are the children that it may have besides the usual ones."""
        xml, steps = self.xml, list[float | Reference | str]()
        for step in xml.children(
            element, "ValueOperand", "ParameterInstanceRefOperand", "Operator", *others
        ):
            if step.tag == "ValueOperand":
                steps.append(float(xml.number(step, None)))
            elif step.tag == "Operator":
                steps.append(xml.text(step, None).lower())
            elif step.tag != "TriggerSet":
                steps.append(THIS if step.tag == "ThisParameterOperand" else self.numeric(step))
        try:
            check_steps(operation := MathOperation(tuple(steps)))
        except ValueError as error:
            raise xml.error(element, str(error)) from None
        return operation


def _initial_value(target: Parameter, text: str | None) -> int | float | str | None:
    """Return an initial value as comparisons use it, which for a label is the raw value."""
    conversion = target.conversion
    if text is None or target.text:
        return text
    if isinstance(conversion, Enumeration):
        return next(
            (low for low, _, label in conversion.ranges if label == text), parse_number(text)
        )
    if isinstance(conversion, Boolean):
        truths = {"true": 1, "false": 0, conversion.true.lower(): 1, conversion.false.lower(): 0}
        return truths.get(text.lower(), parse_number(text))
    return parse_number(text.strip())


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
