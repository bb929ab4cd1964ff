"""XTCE's alarms, valid ranges and validity conditions."""

import math
from dataclasses import replace

from texels.io import FormatError
from texels.telemetry.definitions._model import (
    LEVELS,
    Alarm,
    AlarmRange,
    Calibration,
    Combination,
    Comparison,
    Condition,
    Enumeration,
    Interval,
    Limits,
    Parameter,
    Unsupported,
    references_in,
)
from texels.telemetry.definitions.xtce._document import Element
from texels.telemetry.definitions.xtce._types import TypeReader, has_calibrated_labels

NOT_CHECKED = "these alarms and valid ranges are not checked"
RANGES = tuple(f"{level.title()}Range" for level in LEVELS[1:-1])
CONDITIONS = tuple(f"{level.title()}Alarm" for level in LEVELS[1:-1])
ALWAYS = Combination(True, ())


def read_limits(types: TypeReader) -> dict[str, Limits]:
    """Return the limits of a packet type's columns. Their contexts can refer to any of its columns."""
    found = {}
    for name, (kind, owner) in types.limited.items():
        try:
            found[name] = _LimitReader(types, types.parameters[name]).limits(kind, owner)
        except FormatError as error:
            types.xml.note(NOT_CHECKED, f"{name} ({error})")
    return found


class _LimitReader:
    def __init__(self, types: TypeReader, parameter: Parameter) -> None:
        self.types, self.xml, self.parameter = types, types.xml, parameter

    def limits(self, kind: Element, owner: Element) -> Limits:
        xml, types, conversion = self.xml, self.types, self.parameter.conversion
        calibrators: list[object] = [conversion]
        if isinstance(conversion, Calibration):
            calibrators = [conversion.default, *(one for _, one in conversion.contexts)]
        if any(isinstance(calibrator, Unsupported) for calibrator in calibrators):
            raise xml.error(kind, "its engineering values cannot be worked out")
        contexts = tuple(
            (types.criteria(xml.child(context, "ContextMatch")), self._alarm(context))
            for context in kind.xpath("ContextAlarmList/* | BinaryContextAlarmList/*")
        )
        default, condition = (
            kind.find("DefaultAlarm"),
            owner.find("ParameterProperties/ValidityCondition"),
        )
        invalidity = None if condition is None else self._failure(types.criteria(condition))
        valid = kind.xpath("ValidRange | ValidRangeSet/ValidRange")
        if len(valid) > 1:
            raise xml.error(kind, "it has several valid ranges")
        is_raw = any(
            not xml.flag(element, "validRangeAppliesToCalibrated", True)
            for element in (kind, *kind.xpath("ValidRangeSet"), *valid)
        )
        return Limits(
            None if default is None else self._alarm(default),
            contexts,
            self._interval(valid[0]) if valid else None,
            is_raw,
            ALWAYS if has_calibrated_labels(kind) else invalidity,
            kind.tag == "FloatParameterType" and xml.integer(kind, "sizeInBits", 32) == 32,
        )

    def _failure(self, condition: Condition) -> Condition:
        """Return when a condition is known to fail, which is not before its telemetry has arrived."""
        sent = {self.xml.paths.get(parameter) for parameter in self.types.supplied}
        awaited = [
            replace(reference, initial=None)
            for reference in references_in(condition)
            if reference.remote and (reference.initial is None or reference.name in sent)
        ]
        has_arrived = (Comparison(reference, "==", reference) for reference in awaited)
        return Combination(True, (Combination(True, (condition,), negated=True), *has_arrived))

    def _interval(self, element: Element) -> Interval:
        if self.parameter.text or self.parameter.binary:
            raise self.xml.error(element, "a range needs a number")
        ends, are_open = [], []
        for end, default in ("min", -math.inf), ("max", math.inf):
            are_open.append(element.get(f"{end}Exclusive") is not None)
            name = f"{end}Exclusive" if are_open[-1] else f"{end}Inclusive"
            is_infinite = element.get(name, "INF").strip().lstrip("+-").upper() == "INF"
            ends.append(default if is_infinite else self.xml.number(element, name))
        return Interval(ends[0], ends[1], *are_open)

    def _level(self, element: Element, *attributes: str) -> int:
        name = next(filter(None, map(element.get, attributes)), "normal").strip().lower()
        if name not in LEVELS[:-1]:
            raise self.xml.error(element, f"{name!r} is not an alarm level")
        return LEVELS.index(name)

    def _alarm(self, element: Element) -> Alarm:
        xml, ranges, conditions = self.xml, list[AlarmRange](), list[tuple[int, Condition]]()
        for part in () if xml.flag(element, "disabled", False) else element.iterchildren():
            if part.tag == "StaticAlarmRanges":
                inside = part.get("rangeForm") == "inside"
                for one in xml.children(part, *RANGES):
                    ranges.append(
                        AlarmRange(RANGES.index(one.tag) + 1, self._interval(one), inside)
                    )
            elif part.tag == "AlarmMultiRanges":
                for one in xml.children(part, "Range"):
                    inside = one.get("rangeForm") == "inside"
                    ranges.append(
                        AlarmRange(self._level(one, "level"), self._interval(one), inside)
                    )
            elif part.tag == "EnumerationAlarmList":
                ranges += self._label_ranges(part, self._level(element, "defaultAlarmLevel"))
            elif part.tag == "AlarmConditions":
                for one in xml.children(part, *CONDITIONS):
                    conditions.append((CONDITIONS.index(one.tag) + 1, self.types.criteria(one)))
            elif part.tag not in ("ContextMatch", "AncillaryDataSet"):
                xml.note(
                    NOT_CHECKED, f"{self.parameter.name} ({xml.message_at(part, 'not supported')})"
                )
        return Alarm(tuple(ranges), tuple(conditions))

    def _label_ranges(self, listed: Element, default: int) -> list[AlarmRange]:
        xml, conversion, levels = self.xml, self.parameter.conversion, {}
        if not isinstance(conversion, Enumeration):
            raise xml.error(listed, "it needs an enumeration")
        for one in xml.children(listed, "EnumerationAlarm"):
            label = one.get("enumerationLabel", one.get("enumerationValue"))
            if label not in conversion.labels:
                raise xml.error(one, f"there is no label {label!r}")
            levels[label] = self._level(one, "alarmLevel")
        found = (
            (levels.get(label, default), Interval(low, high))
            for low, high, label in conversion.ranges
        )
        return [AlarmRange(level, interval, inside=True) for level, interval in found if level]
